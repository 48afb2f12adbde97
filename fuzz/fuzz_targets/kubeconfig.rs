//! No file panics the import, and no error quotes a token from the file.
#![no_main]

use edgepool::config::kubeconfig::import;

const TOKEN: &str = "token-that-the-fuzzer-cannot-guess";

libfuzzer_sys::fuzz_target!(|text: &str| {
    // Under a key of its own at the file's end, where no mutation can move it into a name.
    let with_token = format!("{text}\nextra: {{\"token\": \"{TOKEN}\"}}\n");
    if let Err(invalid) = import(&with_token, None) {
        assert!(!format!("{invalid:?}").contains(TOKEN));
    }
    if let Ok(imported) = import(text, None) {
        assert!(imported.contexts.contains(&imported.context));
        serde_json::to_string(&imported).unwrap();
    }
});
