//! What the metrics and the statistics count.

use super::*;

#[track_caller]
fn metric(world: &World, series: &str) -> f64 {
    let all = world.get("/metrics").expect(200).text;
    let value = all.lines().find_map(|line| line.strip_prefix(&format!("edgepool_{series} ")));
    value.unwrap_or_else(|| panic!("no {series} in\n{all}")).parse().unwrap()
}

#[track_caller]
fn assert_metrics(world: &World, expected: &[(&str, u32)]) {
    for (series, value) in expected {
        assert_eq!(metric(world, series).round().to_string(), value.to_string(), "{series}");
    }
}

#[test]
fn counters_survive_a_restart_and_the_end_of_retention() {
    let world = World::with(&json!({"warmPool": [{"size": 1}], "retentionSeconds": 60}));
    world.pass(secs(10));
    world.dispatch("warm", &brief(10)).expect(202);
    world
        .dispatch("cold", &json!({"spec": {"seconds": 100, "fails": true}, "options": {"releaseWhenDone": true}}))
        .expect(202);
    world.pass(secs(600));
    world.restart();
    assert_metrics(
        &world,
        &[
            ("warm_hits_total", 1),
            (r#"start_duration_seconds_count{start="cold"}"#, 1),
            (r#"start_duration_seconds_bucket{start="warm",le="0.1"}"#, 1),
            (r#"start_duration_seconds_bucket{start="cold",le="0.1"}"#, 0),
            ("job_duration_seconds_count", 2),
            (r#"job_duration_seconds_bucket{le="60"}"#, 1),
            (r#"jobs_ended_total{state="done",reason=""}"#, 1),
            (r#"jobs_ended_total{state="failed",reason="JobFailed"}"#, 1),
            (r#"jobs_ended_total{state="lost",reason=""}"#, 0),
            ("warm_pods_ready", 1),
        ],
    );
}

#[test]
fn pod_seconds_rise_while_a_run_lasts_and_never_fall() {
    let world = World::new();
    let (id, token) = world.named_token("c\"i", json!({"scopes": ["dispatch"]}));
    let series = format!(r#"pod_seconds_total{{token="{id}",name="c\"i"}}"#);
    world.dispatch_as(&token, "a", brief(100)).expect(202);
    let readings = [0; 6].map(|_| {
        world.pass(secs(30));
        world.restart();
        metric(&world, &series)
    });
    assert!(readings.is_sorted() && (30.0..31.0).contains(&readings[0]), "{readings:?}");
    assert!((100.0..140.0).contains(&readings[5]), "{readings:?}");
}

#[test]
fn the_queue_is_shown_by_what_it_waits_on() {
    let world = World::with(&json!({"maxRuns": 2}));
    let token = world.token(json!({"scopes": ["dispatch"], "maxRuns": 1}));
    for id in ["a", "b", "c"] {
        world.dispatch_as(&token, id, json!({})).expect(202);
    }
    world.pass(secs(30));
    world.submit_all(&["d", "e"]);
    world.pass(secs(10));
    let (depth, age) =
        (|on| format!("queue_depth{{on=\"{on}\"}}"), |on| format!("queue_oldest_age_seconds{{on=\"{on}\"}}"));
    assert_metrics(
        &world,
        &[("slots_used", 2), (&depth("share"), 2), (&age("share"), 40), (&depth("slot"), 1), (&age("slot"), 10)],
    );
    world.post("/runner-pool/drain", json!({})).expect(200);
    assert_metrics(&world, &[("draining", 1), (&depth("drain"), 3), (&age("drain"), 40), (&depth("slot"), 0)]);
}

#[test]
fn every_start_is_counted_whatever_its_runs_number() {
    let world = World::with(&json!({"imageUi": "ui:1", "maxRuns": 3}));
    world.start("a", &json!({"runId": "two-pods"}));
    world.start("b", &json!({"runId": "two-pods", "options": {"image": "ui"}}));
    world.post("/runner-pool/drain", json!({})).expect(200);
    for number in 0..199 {
        world.submit(&format!("cancelled-{number}"));
        world.delete(&format!("/runs/cancelled-{number}")).expect(204);
    }
    world.delete("/runner-pool/drain").expect(200);
    world.start("c", &json!({}));
    assert_eq!(world.stats()["startTimes"]["recent"].as_array().unwrap().len(), 3);
}
