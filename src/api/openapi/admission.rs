//! Shared resources, and the protocol that hands out their slots.

use domain::admission::protocol::{
    AdmissionAnswer, AdmissionHealth, CancelRequest, ReleaseRequest, RenewRequest, SlotRequest,
};
use domain::admission::{ResourceConfig, ResourceView};
use serde_json::json;

use super::operation::{Operation, operation};
use crate::api::admission::protocol::Posted;
use crate::api::admission::resources::{LiveRequestList, ResourceList};

pub fn resources() -> Vec<Operation> {
    vec![
        operation("GET /admission/resources", "listResources", "List the resources")
            .answers::<ResourceList>(200, "Their settings and statistics."),
        operation("PUT /admission/resources/{resourceId}", "putResource", "Register or change a resource")
            .takes::<ResourceConfig>()
            .example(json!({ "backend": "local", "model": "small", "capacity": 4 }))
            .answers::<ResourceView>(200, "The resource.")
            .fails(409, "Another resource has this backend and model, or there are too many."),
        operation("GET /admission/resources/{resourceId}", "getResource", "Read a resource")
            .answers::<ResourceView>(200, "Its settings and statistics."),
        operation("DELETE /admission/resources/{resourceId}", "deleteResource", "Remove a resource")
            .answers_nothing("It is removed and its requests are ended. An unknown id gets the same answer."),
        operation(
            "GET /admission/resources/{resourceId}/requests",
            "listSlotRequests",
            "List a resource's granted and waiting requests",
        )
        .paged()
        .answers::<LiveRequestList>(200, "One page."),
    ]
}

pub fn protocol() -> Vec<Operation> {
    let call = |route, id, summary, meaning| {
        operation(route, id, summary).errors_as::<AdmissionAnswer>().answers::<AdmissionAnswer>(200, meaning)
    };
    let label = json!({ "$ref": "#/components/schemas/Label" });
    vec![
        operation("GET /admission/v1/health", "getAdmissionHealth", "Check the protocol's version")
            .answers::<AdmissionHealth>(200, "The service is up."),
        call("POST /admission/v1/request", "requestSlot", "Ask for a slot", "A `request_result`.")
            .takes::<Posted<SlotRequest>>()
            .fails(409, "The request with this id has ended, or is for another resource.")
            .fails(429, "The resource's queue is full."),
        call("GET /admission/v1/status", "getSlotStatus", "Poll a request", "A `status_result`.")
            .about("A waiter that stops polling drops out of the queue.")
            .required_query("inferenceRequestId", &label)
            .required_query("executionId", &label),
        call("POST /admission/v1/renew", "renewSlot", "Extend a lease", "A `renew_result`.")
            .takes::<Posted<RenewRequest>>(),
        call("POST /admission/v1/release", "releaseSlot", "Give a slot back", "A `release_result`.")
            .takes::<Posted<ReleaseRequest>>(),
        call("POST /admission/v1/cancel", "cancelSlot", "Leave the queue", "A `cancel_result`.")
            .takes::<Posted<CancelRequest>>(),
    ]
}
