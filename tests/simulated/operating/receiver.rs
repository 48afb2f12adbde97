//! A model of webhooks' receivers, beside the model cluster.

use std::cell::RefCell;
use std::rc::Rc;

use domain::time::Timestamp;
use host::FetchRequest;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::machine::{Machine, RequestExt, Served, millis};

pub const HOOKS: &str = "https://hooks.example.com";

#[derive(Clone, Debug)]
pub struct Post {
    pub at: Timestamp,
    pub request: FetchRequest,
    /// `None` if it was left hanging.
    pub status: Option<u16>,
}

type Behaviour = Box<dyn FnMut(&FetchRequest) -> Option<u16>>;

#[derive(Clone)]
pub struct Receiver {
    posts: Rc<RefCell<Vec<Post>>>,
    behaviour: Rc<RefCell<Behaviour>>,
}

impl Receiver {
    pub fn beside(cluster: &Cluster, machine: &Machine) -> Self {
        let receiver = Self { posts: Rc::default(), behaviour: Rc::new(RefCell::new(Box::new(|_| Some(204)))) };
        let (own, cluster, clock) = (receiver.clone(), cluster.clone(), machine.clock());
        machine.on_fetch(move |request| {
            if !request.url.starts_with(HOOKS) {
                return cluster.serve(request);
            }
            let status = own.behaviour.borrow_mut()(request);
            own.posts.borrow_mut().push(Post { at: clock.now(), request: request.clone(), status });
            match status {
                Some(429) => Served::text(429, "").header("retry-after", "90"),
                Some(status) => Served::text(status, "").after(millis(20)),
                None => Served::hang(),
            }
        });
        receiver
    }

    /// The behaviour returns a status, or `None` to hang.
    pub fn behave(&self, behaviour: impl FnMut(&FetchRequest) -> Option<u16> + 'static) {
        *self.behaviour.borrow_mut() = Box::new(behaviour);
    }

    pub fn posts(&self) -> Vec<Post> {
        self.posts.borrow().clone()
    }

    /// The bodies that it answered with a success.
    pub fn accepted(&self) -> Vec<Value> {
        self.posts().iter().filter(|post| post.status == Some(204)).map(|post| post.request.json()).collect()
    }
}
