//! Headless Chromium, driven over the DevTools pipe.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{eventually, text};

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
                     --disable-background-networking --disable-component-update --disable-sync \
                     --disable-dev-shm-usage --no-proxy-server --window-size=1280,900";
/// No name resolves, and so nothing is reached but the tests' own servers.
const NO_NAMES: &str = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";

pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    events: Vec<Value>,
    /// What the page showed at the last look, for when a test fails.
    last_text: Value,
    folder: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Browser {
        let folder = tempfile::tempdir().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        // Chromium reads descriptor 3 and writes 4, which a shell can arrange.
        let mut child = Command::new("sh")
            .args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 <&- >&2"#, "sh", NO_NAMES])
            .args(FLAGS.split_whitespace().chain(is_root.then_some("--no-sandbox")))
            .arg(format!("--user-data-dir={}", folder.path().display()))
            .env("HOME", folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(folder.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Browser {
            child,
            replies,
            session: None,
            calls: 0,
            events: Vec::new(),
            last_text: Value::Null,
            folder,
        };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].clone();
        let attached = browser.call("Target.attachToTarget", json!({ "targetId": target, "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Runtime", "Network", "Log", "Page"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        browser.go(url);
        browser
    }

    pub fn go(&mut self, url: &str) {
        let earlier = self.events.len();
        self.call("Page.navigate", json!({ "url": url }));
        // A page may have rewritten its address by the time it is asked for it.
        let is_arrival = |event: &Value| {
            let Value::Object(frame) = &event["params"]["frame"] else {
                return event["method"] == "Page.navigatedWithinDocument" && event["params"]["url"] == url;
            };
            text(&frame["url"]) + &frame.get("urlFragment").map(text).unwrap_or_default() == url
        };
        eventually(&format!("the browser arrives at {url}"), || {
            self.eval("0") == 0 && self.events[earlier..].iter().any(is_arrival)
        });
        self.until("document.readyState == 'complete'");
    }

    /// Follows a link that signs in to the console, and waits until the page names the token's holder.
    pub fn sign_in(&mut self, link: &str, name: &str) {
        self.call("Page.navigate", json!({ "url": link }));
        self.sees(&format!("Sign out {name}"));
    }

    pub fn eval(&mut self, script: &str) -> Value {
        let params = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        self.call("Runtime.evaluate", params)["result"]["value"].clone()
    }

    #[track_caller]
    pub fn until(&mut self, script: &str) {
        eventually(script, || {
            self.last_text = self.eval("document.body.innerText");
            self.eval(script) == true
        });
    }

    /// Waits until the script gives this value.
    #[track_caller]
    pub fn gives(&mut self, script: &str, value: impl Into<Value>) {
        self.until(&format!("JSON.stringify({script}) == {}", json!(value.into().to_string())));
    }

    /// Waits for two more refreshes of the view, so that one has both begun and been drawn since the call.
    pub fn refreshes(&mut self, route: &str) {
        let count = |browser: &Browser| browser.requests().iter().filter(|url| url.contains(route)).count();
        let before = count(self);
        eventually("the page refreshes", || self.eval("0") == 0 && count(self) >= before + 2);
    }

    /// Waits until the page shows `words`.
    #[track_caller]
    pub fn sees(&mut self, words: &str) {
        self.until(&format!("document.body.innerText.includes({})", json!(words)));
    }

    /// Presses a named key, or types a character.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            "ArrowDown" => (40, ""),
            " " => (32, " "),
            character => (0, character),
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({ "type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    pub fn types(&mut self, words: &str) {
        words.chars().for_each(|character| self.press(&character.to_string()));
    }

    /// Puts this text in place of all that the focused input has.
    pub fn paste(&mut self, text: &str) {
        self.eval("document.activeElement.select()");
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// Tabs to the link, button or input whose text or label starts with `label`.
    #[track_caller]
    pub fn tab_to(&mut self, label: &str) {
        let is_there = format!(
            "(it => it.matches('a, button, input, select, textarea') && it.ariaDisabled != 'true'
                && (it.ariaLabel ?? it.labels?.[0]?.innerText ?? it.innerText).trim().startsWith({}))(document.activeElement)",
            json!(label)
        );
        eventually(&format!("Tab reaches {label:?}"), || {
            (0..20).any(|_| {
                self.press("Tab");
                self.eval(&is_there) == true
            })
        });
    }

    /// Tabs to a link or a button, and presses Enter.
    #[track_caller]
    pub fn activate(&mut self, label: &str) {
        self.tab_to(label);
        self.press("Enter");
    }

    /// Tabs to an input, and replaces its text. In a `select`, typing chooses the option that starts so.
    #[track_caller]
    pub fn fill(&mut self, label: &str, words: &str) {
        self.tab_to(label);
        self.eval("document.activeElement.select?.()");
        self.types(words);
    }

    /// Clicks with the mouse. `count` is 2 for the second click of a double click.
    pub fn click(&mut self, selector: &str, count: u32) {
        let place =
            self.eval(&format!("document.querySelector({selector:?}).getBoundingClientRect().toJSON()"));
        let [x, y] = ["x", "y"].map(|side| place[side].as_f64().unwrap() + 8.0);
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": count });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn reload(&mut self) {
        self.eval("window.isOld = true; location.reload()");
        self.until("!window.isOld && document.readyState == 'complete'");
    }

    pub fn emulate(&mut self, width: u32, colour_scheme: &str) {
        let screen = json!({ "width": width, "height": 844, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", screen);
        let feature = json!({ "name": "prefers-color-scheme", "value": colour_scheme });
        self.call("Emulation.setEmulatedMedia", json!({ "features": [feature] }));
    }

    /// Tabs to a checkbox, and presses the space bar.
    #[track_caller]
    pub fn tick(&mut self, label: &str) {
        self.tab_to(label);
        self.press(" ");
    }

    /// Answers the question that opens with the button that has this label.
    #[track_caller]
    pub fn agree(&mut self, label: &str) {
        self.until("!!document.querySelector('dialog[open]')");
        self.activate(label);
    }

    /// Chooses a file in the page's one input for files.
    pub fn choose_file(&mut self, path: &Path) {
        self.until("!!document.querySelector('input[type=file]')");
        let input = self
            .call("Runtime.evaluate", json!({ "expression": "document.querySelector('input[type=file]')" }));
        self.call(
            "DOM.setFileInputFiles",
            json!({ "files": [path], "objectId": input["result"]["objectId"] }),
        );
    }

    /// Saves a picture of the whole page.
    pub fn screenshot(&mut self, path: &Path) {
        let size =
            self.eval("({ x: 0, y: 0, width: innerWidth, height: document.body.scrollHeight, scale: 1 })");
        let picture =
            self.call("Page.captureScreenshot", json!({ "clip": size, "captureBeyondViewport": true }));
        fs::write(path, BASE64_STANDARD.decode(text(&picture["data"])).unwrap()).unwrap();
    }

    /// Makes downloads go to this folder.
    pub fn download_to(&mut self, folder: &Path) {
        self.call("Browser.setDownloadBehavior", json!({ "behavior": "allow", "downloadPath": folder }));
    }

    /// The serious and critical violations that axe-core finds, each with its first element.
    pub fn accessibility_violations(&mut self) -> Value {
        if self.eval("typeof axe") == "undefined" {
            let script = Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("../../.tools/node/node_modules/axe-core/axe.min.js");
            self.eval(&fs::read_to_string(script).expect("the tests need axe-core: run scripts/test"));
        }
        self.eval(
            "axe.run({ preload: false, resultTypes: ['violations'] }).then(({ violations }) => violations
                .filter(({ impact }) => impact == 'serious' || impact == 'critical')
                .map(({ nodes: [node] }) => node.html.slice(0, 200) + node.failureSummary))",
        )
    }

    /// Every URL that was asked for.
    pub fn requests(&self) -> Vec<String> {
        let sent = self.events.iter().filter(|event| event["method"] == "Network.requestWillBeSent");
        sent.map(|event| text(&event["params"]["request"]["url"])).collect()
    }

    /// Uncaught exceptions, and breaches of the content security policy.
    pub fn faults(&self) -> Vec<&Value> {
        let is_fault = |event: &&Value| {
            event["method"] == "Runtime.exceptionThrown" || event["params"]["entry"]["source"] == "security"
        };
        self.events.iter().filter(is_fault).collect()
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({ "id": self.calls, "method": method, "params": params });
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        // If Chromium has ended, the read below says why.
        let _ = self.child.stdin.as_mut().unwrap().write_all(format!("{call}\0").as_bytes());
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            if bytes.pop().is_none() {
                let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
                panic!("Chromium ended; run scripts/test to install it, or name it in CHROMIUM\n{log}");
            }
            let message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.calls {
                return message["result"].clone();
            }
            self.events.push(message);
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the page's faults: {:#?}\nits text: {}", self.faults(), self.last_text);
        }
        // Chromium ends, with all its processes, once the pipe closes.
        drop(self.child.stdin.take());
        let _ = std::io::copy(&mut self.replies, &mut std::io::sink());
        let _ = self.child.wait();
    }
}
