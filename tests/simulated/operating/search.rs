//! Labels, creators and commands, and the lists that filter on them.

use domain::text::encode_component;

use super::*;
use crate::cluster::Death;

/// Follows every page.
fn ids(world: &World, list: &str, query: &str) -> Vec<String> {
    let (mut found, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = world.get(&format!("/{list}s?{query}&cursor={cursor}")).expect(200);
        found.extend(each(page[&format!("{list}s")].as_array().unwrap(), &format!("/{list}Id")));
        let Some(next) = page["nextCursor"].as_str() else { return found };
        next.clone_into(&mut cursor);
    }
}

struct Known {
    job: String,
    run: String,
    team: &'static str,
    is_anns: bool,
    fails: bool,
}

#[test]
fn every_mix_of_filters_gives_what_a_scan_would() {
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(1));
    let (ann, ann_token) = world.named_token("ann", json!({"scopes": ["dispatch"]}));
    let mut jobs = Vec::new();
    for number in 0..90 {
        let (job, run) = (format!("Job\"%_{number}"), format!("pr-{}", random.u8(..30)));
        let (team, is_anns, fails) =
            (random.choice(["a", "a", "a", "b=é"]).unwrap(), random.bool(), random.u8(..6) == 0);
        let body = json!({"runId": run, "labels": {"team": team}, "spec": {"seconds": 0, "fails": fails}});
        world.dispatch_as(if is_anns { &ann_token } else { ADMIN_TOKEN }, &job, body).expect(202);
        jobs.push(Known { job, run, team, is_anns, fails });
        if number == 40 {
            // From here on, jobs join runs that are already in the index.
            ids(&world, "run", "q=pr-");
        }
    }
    world.pass(secs(60));
    let first_jobs: Vec<_> =
        jobs.iter().filter(|it| jobs.iter().find(|first| first.run == it.run).unwrap().job == it.job).collect();
    for _ in 0..150 {
        let team = random.choice([None, Some("a"), Some("b=é")]).unwrap();
        let creator = random.choice([None, Some("ann"), Some(&*ann)]).unwrap();
        let part = random.choice(["", "", "7", "-1", "PR-1", "job\"%_", "%_4", "_88", "none"]).unwrap();
        let (only_failed, limit) = (random.u8(..3) == 0, random.usize(1..8));
        let label = team.map(|team| encode_component(&format!("team={team}"))).unwrap_or_default();
        let query =
            format!("label={label}&createdBy={}&q={}&limit={limit}", creator.unwrap_or(""), encode_component(part));
        let is_tagged = |it: &Known| team.is_none_or(|team| team == it.team) && (creator.is_none() || it.is_anns);
        let has_part =
            |it: &Known| [&it.job, &it.run].iter().any(|id| id.to_lowercase().contains(&part.to_lowercase()));

        let wanted = jobs.iter().rev().filter(|it| is_tagged(it) && has_part(it) && (it.fails || !only_failed));
        let found = ids(&world, "job", &format!("{query}&state={}", if only_failed { "failed" } else { "" }));
        assert_eq!(found, wanted.map(|it| it.job.clone()).collect::<Vec<_>>(), "{query} {only_failed}");

        let any = |first: &Known, test: &dyn Fn(&Known) -> bool| jobs.iter().any(|it| it.run == first.run && test(it));
        let wanted = first_jobs
            .iter()
            .rev()
            .filter(|it| is_tagged(it) && any(it, &has_part) && any(it, &|it| it.fails || !only_failed));
        let found = ids(&world, "run", &format!("{query}&outcome={}", if only_failed { "failed" } else { "" }));
        assert_eq!(found, wanted.map(|it| it.run.clone()).collect::<Vec<_>>(), "{query} {only_failed}");
    }
}

#[test]
fn runs_are_found_by_their_outcome_and_by_any_jobs_failure_reason() {
    let world = World::new();
    let (passes, fails) = (json!({"seconds": 0}), json!({"seconds": 0, "fails": true}));
    for (job, run, spec) in [("a", "passed", &passes), ("b", "mixed", &fails), ("c", "mixed", &passes)] {
        world.dispatch(job, &json!({"runId": run, "spec": spec})).expect(202);
    }
    world.dispatch("d", &json!({"runId": "mixed", "options": {"timeoutSeconds": 1}})).expect(202);
    world.submit_all(&["running", "cancelled", "lost"]);
    world.pass(secs(20));
    world.delete("/jobs/cancelled").expect(200);
    world.cluster.kill(world.cluster.pods_of("lost")[0], Death::Vanished, secs(0));
    world.pass(secs(20));
    for (query, runs) in [
        ("outcome=done", &["passed"][..]),
        ("outcome=failed", &["lost", "mixed"]),
        ("reason=JobTimeout", &["mixed"]),
        ("reason=%20poddeleted", &["lost"]),
        ("reason=JobTimeout,PodDeleted", &["lost", "mixed"]),
        ("reason=JobTimeout&reason=PodDeleted", &["lost", "mixed"]),
        ("reason=%20&outcome=done", &["passed"]),
        ("reason=Job%25", &[]),
        ("reason=JobTimeout&outcome=done", &[]),
    ] {
        assert_eq!(ids(&world, "run", &format!("{query}&limit=1")), runs, "{query}");
    }
}

#[test]
fn a_filtered_page_takes_the_same_steps_among_few_and_many_jobs() {
    let steps = |copies: u32| {
        let world = World::new();
        let (_, token) = world.named_token("ann", json!({"scopes": ["dispatch"]}));
        let body =
            json!({"labels": {"pr": "7"}, "spec": {"seconds": 0, "fails": true}, "options": {"releaseWhenDone": true}});
        world.dispatch_as(&token, "needle", body).expect(202);
        world.start(
            "hay",
            &json!({"labels": {"team": "a"}, "spec": {"seconds": 0}, "options": {"releaseWhenDone": true}}),
        );
        world.pass(secs(60));
        world.sql(&format!(
            "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {copies})
             INSERT INTO jobs (id, run_id, expires_at, record, state, created_by, created_by_name)
             SELECT 'hay-' || n, run_id, expires_at, record, state, created_by, created_by_name FROM jobs, copies WHERE id = 'hay'"
        ));
        world.sql("INSERT INTO job_labels SELECT 'team=a', number FROM jobs WHERE id LIKE 'hay-%'");
        world.get("/jobs?q=first").expect(200);
        let queries = [
            "state=failed",
            "state=done",
            "state=running",
            "label=pr=7",
            "label=team=a",
            "createdBy=ann",
            "createdBy=admin",
            "runId=needle",
            "runId=hay",
            "q=eedl",
            "q=hay",
            "label=team=a&state=failed",
            "label=pr=7&state=done",
        ];
        queries.map(|query| {
            let before = world.usage().sql_steps;
            world.get(&format!("/jobs?{query}")).expect(200);
            (query, world.usage().sql_steps - before)
        })
    };
    for ((query, few), (_, many)) in steps(200).into_iter().zip(steps(5000)) {
        assert!(many * 2 <= few * 3, "{query}: {few} and {many}");
    }
}

#[test]
fn a_run_has_the_labels_that_started_it_until_a_put_replaces_them() {
    let world = World::with(&json!({"retentionSeconds": 60}));
    world.start("a", &json!({"runId": "run", "labels": {"team": "a"}}));
    world.start("b", &json!({"runId": "run", "labels": {"step": "test"}}));
    assert_eq!(world.get("/runs/run")["labels"], json!({"team": "a"}));
    let own = &world.job("b")["edgepool"];
    assert_eq!((&own["labels"], &own["createdBy"]), (&json!({"step": "test"}), &json!("admin")));
    world.put("/runs/run", json!({})).expect(200);
    assert_eq!(ids(&world, "run", "label=team=a"), ["run"]);
    world.put("/runs/run", json!({"labels": {"team": "b"}})).expect(200);
    assert_eq!([ids(&world, "run", "label=team=a").len(), ids(&world, "run", "label=team=b&q=run").len()], [0, 1]);

    world.delete("/runs/run").expect(204);
    world.pass(secs(300));
    for table in ["run_labels", "job_labels", "run_search", "job_search"] {
        assert_eq!(world.sql(&format!("SELECT 1 FROM {table}")).len(), 0, "{table}");
    }
    // The numbers of the deleted rows are used again.
    world.restart();
    world.submit("later");
    assert_eq!([ids(&world, "run", "q=later"), ids(&world, "job", "q=later")], [["later"]; 2]);
}

#[test]
fn bad_labels_and_filters_are_refused_by_name() {
    let world = World::new();
    let many: Value = (0..33).map(|number| (number.to_string(), "")).collect();
    for labels in [
        json!({"a=b": "c"}),
        json!({"": "c"}),
        json!({"a": "b\n"}),
        json!({"a": "é".repeat(513)}),
        json!({"a": 1}),
        many,
    ] {
        let refusal = world.dispatch("a", &json!({"labels": labels})).expect_error(400, "invalid_input");
        assert_mentions(&refusal["error"]["issues"][0]["path"], "labels");
    }
    for (query, field) in
        [("runs?label=team", "label"), ("runs?outcome=ok", "outcome"), ("jobs?state=x", "state"), ("jobs?q=a%00b", "q")]
    {
        assert_eq!(world.get(&format!("/{query}")).expect(400)["error"]["issues"][0]["path"], field);
    }
}

#[test]
fn a_pinned_token_finds_only_its_own_jobs() {
    let world = World::new();
    world.submit_all(&["job-mine", "job-other"]);
    let token = world.token(json!({"scopes": ["read"], "runId": "job-mine"}));
    let list = |query: &str| world.request("GET", &format!("/jobs?{query}")).token(&token).send();
    assert_eq!(each(list("q=job").expect(200)["jobs"].as_array().unwrap(), "/jobId"), ["job-mine"]);
    list("runId=job-other").expect_error(403, "token_pinned");
}

fn exec(command: &Value) -> Value {
    json!({"runId": "r", "kind": "exec", "spec": {"command": command, "secretEnv": {"KEY": "job-secret"}}})
}

#[test]
fn a_command_is_recorded_only_if_asked_and_then_masked_sealed_and_hidden_from_readers() {
    let world = World::new();
    world.dispatch("unrecorded", &exec(&json!(["make"]))).expect(202);
    assert_eq!(world.job("unrecorded")["edgepool"]["command"], Value::Null);

    let world = World::with(&json!({"recordCommands": true}));
    world.put("/runs/r", json!({"secretEnv": {"OTHER": "run-secret"}})).expect(202);
    world.start("a", &exec(&json!(["deploy-it", "--key=job-secret", "run-secret"])));
    let command = json!(["deploy-it", "--key=***", "***"]);
    assert_eq!(world.get("/jobs")["jobs"][0]["edgepool"]["command"], command);
    let reader = world.token(json!({"scopes": ["read"]}));
    let seen = ["/jobs", "/jobs/a", "/runs/r", "/events"]
        .map(|path| world.request("GET", path).token(&reader).send().expect(200).text);
    assert!(!format!("{seen:?}{}{:?}", world.stored_text(), world.logs()).contains("deploy-it"));

    world.dispatch("long", &exec(&json!(["sh", "-c", "x".repeat(20_000)]))).expect(202);
    let long = &world.job("long")["edgepool"];
    assert_eq!((&long["command"], &long["commandTruncated"]), (&json!(["sh", "-c"]), &json!(true)));
}

#[test]
fn recorded_commands_outlive_a_rotation_of_the_key() {
    let world = World::with(&json!({"recordCommands": true, "maxRuns": 1}));
    for number in 0..450 {
        world.dispatch(&format!("job-{number}"), &json!({"kind": "exec", "spec": {"command": ["make"]}})).expect(202);
    }
    world.rotate_secrets_key();
    for id in ["job-0", "job-449"] {
        assert_eq!(world.job(id)["edgepool"]["command"], json!(["make"]));
    }
}
