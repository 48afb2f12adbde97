//! Signing in with an OIDC issuer's JWT. `tests/operating` does the same in workerd, with another library's JWTs.

use std::cell::RefCell;
use std::rc::Rc;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};

use super::sign_in_codes::exchange;
use super::*;
use crate::machine::Served;

const GITHUB: &str = "https://token.actions.githubusercontent.com";
const ACCESS: &str = "https://team.cloudflareaccess.com";

/// An Ed25519 key in PKCS #8.
fn key(number: u8) -> EncodingKey {
    EncodingKey::from_ed_der(&[&hex::decode("302e020100300506032b657004220420").unwrap()[..], &[number; 32]].concat())
}

struct Issuer {
    world: World,
    /// The numbers of the keys that it lists. With none, it is down.
    listed: Rc<RefCell<Vec<u8>>>,
}

impl Issuer {
    fn trusted(fields: &Value) -> Self {
        let (world, listed) = (World::new(), Rc::new(RefCell::new(vec![1])));
        let (cluster, numbers) = (world.cluster.clone(), listed.clone());
        world.on_fetch(move |request| {
            let jwk = |number: &u8| {
                let mut jwk = Jwk::from_encoding_key(&key(*number), Algorithm::EdDSA).unwrap();
                jwk.common.key_id = Some(number.to_string());
                json!(jwk)
            };
            let keys: Vec<_> =
                [json!({"kty": "unknown"})].into_iter().chain(numbers.borrow().iter().map(jwk)).collect();
            match request.url.strip_prefix(GITHUB).or(request.url.strip_prefix(ACCESS)) {
                Some(_) if keys.len() == 1 => Served::text(503, ""),
                Some("/.well-known/openid-configuration") => {
                    Served::json(200, &json!({"jwks_uri": format!("{GITHUB}/keys")}))
                }
                Some("/keys" | "/cdn-cgi/access/certs") => Served::json(200, &json!({"keys": keys})).after(millis(50)),
                _ => cluster.serve(request),
            }
        });
        world.post("/trusts", trust(fields)).expect(201);
        Self { world, listed }
    }

    fn jwt(&self, (key_id, signer): (u8, u8), changes: &Value) -> String {
        let now = self.world.now().0 / 1000;
        let mut claims = json!({"iss": GITHUB, "aud": "pool", "repository_id": "42", "sub": "repo:a/b", "nbf": now, "exp": now + 300});
        json_patch::merge(&mut claims, changes);
        let header = Header { kid: Some(key_id.to_string()), ..Header::new(Algorithm::EdDSA) };
        jsonwebtoken::encode(&header, &claims, &key(signer)).unwrap()
    }

    fn sign_in(&self, key: u8, changes: &Value) -> Reply {
        exchange(&self.world, json!({"jwt": self.jwt((key, key), changes)}))
    }

    fn key_fetches(&self) -> usize {
        self.world.fetches().iter().filter(|fetch| fetch.url.ends_with("/keys")).count()
    }
}

fn trust(fields: &Value) -> Value {
    let mut body = json!({"issuer": format!("{GITHUB}/"), "audience": "pool", "claims": {"repository_id": 42}, "scopes": ["dispatch"]});
    json_patch::merge(&mut body, fields);
    body
}

#[test]
fn all_tokens_of_a_trust_have_one_share_and_end_with_it() {
    let issuer = Issuer::trusted(&json!({"maxRuns": 1, "ttlSeconds": 900}));
    let (world, [first, second]) = (&issuer.world, [0; 2].map(|_| issuer.sign_in(1, &json!({})).expect(201)));
    assert_eq!(
        (&second["name"], second["expiresAt"].as_i64()),
        (&json!("repo:a/b"), Some((world.now() + secs(900)).0))
    );
    let job = world.dispatch_as(&text(&first["token"]), "a", json!({})).expect(202);
    assert_eq!(job["edgepool"]["createdByName"], "repo:a/b");
    assert_eq!(world.dispatch_as(&text(&second["token"]), "b", json!({}))["waiting"]["on"], "share");
    world.request("GET", "/trusts").token(&text(&first["token"])).send().expect(403);

    let held = world.request("GET", "/jobs/b?wait=55").token(&text(&first["token"])).start();
    world.delete(&format!("/trusts/{}", text(&first["parent"]))).expect(204);
    held.finish().expect(401);
    assert_mentions(&issuer.sign_in(1, &json!({})).expect(401)["error"]["message"], "no trust for its issuer");
}

#[test]
fn a_jwt_that_does_not_fit_is_refused_with_the_reason() {
    let issuer = Issuer::trusted(&json!({"claims": {"ref": ["refs/heads/main", "refs/tags/v*"]}}));
    let now = issuer.world.now().0 / 1000;
    let tagged = |mut changes: Value| {
        changes.as_object_mut().unwrap().entry("ref").or_insert("refs/tags/v1".into());
        issuer.jwt((1, 1), &changes)
    };
    let hmac =
        jsonwebtoken::encode(&Header::default(), &json!({"iss": GITHUB}), &EncodingKey::from_secret(&[0; 32]).unwrap());
    for (jwt, words) in [
        (tagged(json!({"aud": "other"})), "its aud is other"),
        (tagged(json!({"aud": null})), "lacks the claim aud"),
        (
            tagged(json!({"iss": "https://elsewhere.example.com"})),
            "no trust for its issuer, https://elsewhere.example.com",
        ),
        (tagged(json!({"repository_id": "420"})), "its repository_id is 420"),
        (tagged(json!({"ref": "refs/heads/main2"})), "its ref is"),
        (tagged(json!({"exp": now - 31})), "expired"),
        (tagged(json!({"exp": null})), "no expiry"),
        (tagged(json!({"nbf": now + 60})), "not valid before"),
        (issuer.jwt((1, 2), &json!({})), "signature does not match"),
        (issuer.jwt((2, 2), &json!({})), "lists no key"),
        (hmac.unwrap(), "HS256"),
        ("eyJhbGciOiJub25lIn0.e30.".to_owned(), "not a signed JWT"),
    ] {
        let refusal = exchange(&issuer.world, json!({"jwt": jwt})).expect_error(401, "invalid_jwt");
        assert_mentions(&refusal["error"]["message"], words);
    }
    exchange(&issuer.world, json!({"jwt": format!("{}\n", tagged(json!({"aud": ["x", "pool"], "nbf": now + 20})))}))
        .expect(201);
}

#[test]
fn keys_are_cached_follow_a_rotation_and_outlast_an_outage_for_a_while() {
    let issuer = Issuer::trusted(&json!({}));
    let body = json!({"jwt": issuer.jwt((1, 1), &json!({}))});
    let together = [0; 5].map(|_| issuer.world.request("POST", "/tokens/exchange").json(body.clone()).start());
    assert_eq!((together.map(|held| held.finish().status), issuer.key_fetches()), ([201; 5], 1));

    issuer.listed.replace(vec![1, 2]);
    issuer.sign_in(2, &json!({})).expect(201);
    for unknown in 10..30 {
        issuer.sign_in(unknown, &json!({})).expect(401);
    }
    assert_eq!(issuer.key_fetches(), 2);

    // A live run keeps the object, and so its cache.
    issuer.world.start("a", &json!({}));
    issuer.listed.replace(vec![2]);
    issuer.world.pass(secs(600));
    issuer.sign_in(1, &json!({})).expect(401);
    issuer.listed.replace(Vec::new());
    issuer.world.pass(secs(3600));
    issuer.sign_in(2, &json!({})).expect(201);
    issuer.world.restart();
    assert_mentions(
        &issuer.sign_in(2, &json!({})).expect_error(502, "issuer_unavailable")["error"]["message"],
        "HTTP 503",
    );
}

#[test]
fn a_trust_deleted_during_the_fetch_of_its_keys_admits_nobody() {
    let issuer = Issuer::trusted(&json!({}));
    let held =
        issuer.world.request("POST", "/tokens/exchange").json(json!({"jwt": issuer.jwt((1, 1), &json!({}))})).start();
    issuer.world.delete(&format!("/trusts/{}", text(&issuer.world.get("/trusts")["trusts"][0]["id"]))).expect(204);
    held.finish().expect(401);
}

#[test]
fn the_header_of_access_buys_a_token_only_from_our_own_origin_and_opens_nothing_else() {
    let issuer =
        Issuer::trusted(&json!({"issuer": ACCESS, "claims": {"repository_id": null, "email": "*@example.com"}}));
    let send = |line: (&str, &str), origin: Option<&str>, email: &str| {
        let jwt = issuer.jwt((1, 1), &json!({"iss": ACCESS, "aud": ["pool"], "email": email}));
        let request = issuer.world.request(line.0, line.1).with(|request| {
            (request.authorization, request.origin) = (None, origin.map(str::to_owned));
            request.headers.push(("cf-access-jwt-assertion".to_owned(), jwt));
        });
        request.send()
    };
    let (line, own) = (("POST", "/tokens/exchange"), Some("https://edgepool.example.com"));
    assert_eq!(send(line, own, "ann@example.com").expect(201)["name"], "ann@example.com");
    send(line, own, "ann@example.com.evil.test").expect(401);
    for origin in [None, Some("null"), Some("https://other.example.com")] {
        send(line, origin, "ann@example.com").expect_error(403, "foreign_origin");
    }
    send(("GET", "/runs"), own, "ann@example.com").expect(401);
}

#[test]
fn a_trust_must_name_its_audience_and_say_who_may_sign_in() {
    let machine = Machine::new();
    let only = |issuer: &str, claim: &str, value: &str| json!({"issuer": issuer, "claims": {"repository_id": null, claim: value}});
    for (fields, status, path) in [
        (json!({"audience": " "}), 400, "audience"),
        (only(GITHUB, "repository", "a/b"), 400, "claims"),
        (only("https://git.example.com/_services/token", "sub", "x"), 400, "claims"),
        (json!({"claims": {"repository_id": "4*"}}), 400, "claims.repository_id"),
        (only(ACCESS, "country", "PT"), 400, "claims"),
        (only("https://id.example.com", "aud", "pool"), 400, "claims"),
        (only("https://id.example.com", "sub", "*"), 400, "claims.sub"),
        (json!({"issuer": format!("{GITHUB}/.well-known/openid-configuration")}), 400, "issuer"),
        (json!({"issuer": "https://Token.Actions.GitHubUserContent.com"}), 400, "issuer"),
        (json!({"issuer": format!("{GITHUB}:443")}), 400, "issuer"),
        (only("https://MyTeam.cloudflareaccess.com", "email", "a@example.com"), 400, "issuer"),
        (only(&format!("{ACCESS}/cdn-cgi/access/certs"), "email", "a@example.com"), 400, "issuer"),
        (json!({"claims": {"ref": ["a", null]}}), 400, "claims.ref"),
        (json!({"claims": {"": "a"}}), 400, "claims"),
        (json!({"scopes": ["manage"], "maxRuns": 1}), 400, "scopes"),
        (json!({"issuer": "https://10.0.0.1"}), 422, "issuer"),
        (json!({"jwksUrl": "http://id.example.com/keys"}), 422, "jwksUrl"),
    ] {
        assert_eq!(
            machine.post("/trusts", trust(&fields)).expect(status)["error"]["issues"][0]["path"],
            path,
            "{fields}"
        );
    }
}

#[test]
fn keys_at_a_private_address_are_not_fetched() {
    let issuer = Issuer::trusted(&json!({}));
    issuer.world.on_fetch(|_| Served::json(200, &json!({"jwks_uri": "https://10.0.0.1/keys"})));
    assert_mentions(&issuer.sign_in(1, &json!({})).expect(502)["error"]["message"], "private host");
    assert_eq!(issuer.key_fetches(), 0);
}

#[test]
fn a_short_lived_token_makes_no_lasting_trust() {
    let machine = Machine::new();
    let brief = machine.token(json!({"scopes": ["manage"], "ttlSeconds": 60}));
    machine.request("POST", "/trusts").token(&brief).json(trust(&json!({}))).send().expect(201);
    machine.pass(secs(60));
    assert_eq!(machine.get("/trusts")["trusts"], json!([]));
}
