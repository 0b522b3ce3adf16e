//! Drives headless Chromium through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::project::{Project, REPOSITORY, wait_until};

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Option<String>,
    calls: u64,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn open(project: &Project, page: &str) -> Browser {
        let profile = tempfile::tempdir().unwrap();
        // Chromium's sandbox does not start for root. No host name resolves, so it stays offline.
        let script = format!(
            "exec chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
             --host-resolver-rules='MAP * ~NOTFOUND' --remote-debugging-pipe --user-data-dir='{}' \
             3<&0 4>&1 </dev/null >/dev/null 2>&1",
            profile.path().display()
        );
        let mut child =
            project.shell(&script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Browser { child, answers, session: None, calls: 0, _profile: profile };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached = browser.call(
            "Target.attachToTarget",
            json!({ "targetId": target["targetId"], "flatten": true }),
        );
        browser.session = attached["sessionId"].as_str().map(String::from);
        browser.resize(1366, 768);
        browser.call(
            "Page.navigate",
            json!({ "url": format!("file://{}", project.root.join(page).display()) }),
        );
        wait_until("the page has loaded", || {
            browser.holds("location.protocol == 'file:' && document.readyState == 'complete'")
        });
        browser
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({ "id": self.calls, "method": method, "params": params });
        self.session.iter().for_each(|it| request["sessionId"] = json!(it));
        write!(self.child.stdin.as_mut().unwrap(), "{request}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            assert!(self.answers.read_until(0, &mut bytes).unwrap() > 0, "Chromium has ended");
            let mut answer: Value = serde_json::from_slice(&bytes[..bytes.len() - 1]).unwrap();
            if answer["id"] == self.calls {
                assert!(
                    answer["error"].is_null() && answer["result"]["exceptionDetails"].is_null(),
                    "{request}: {answer}"
                );
                return answer["result"].take();
            }
        }
    }

    pub fn eval(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }))["result"]["value"].take()
    }

    pub fn holds(&mut self, condition: &str) -> bool {
        self.eval(condition) == true
    }

    /// Of the visible elements that match.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let script = format!(
            "[...document.querySelectorAll({selector:?})].filter(it => it.checkVisibility()).map(it => it.textContent)"
        );
        serde_json::from_value(self.eval(&script)).unwrap()
    }

    pub fn click(&mut self, selector: &str, index: usize) {
        let at = self.eval(&format!(
            "{{ const it = document.querySelectorAll({selector:?})[{index}]; it.scrollIntoView({{ block: 'center' }}); \
             const box = it.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({ "type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1 }),
            );
        }
    }

    pub fn press(&mut self, key: &str) {
        self.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": key }));
    }

    pub fn reload(&mut self) {
        self.eval("window.isOld = true");
        self.call("Page.reload", json!({}));
        wait_until("the page has loaded again", || {
            self.holds("!window.isOld && document.readyState == 'complete'")
        });
    }

    /// By axe-core, which `tests/install-packages` fetches.
    pub fn assert_accessible(&mut self) {
        let axe =
            std::fs::read_to_string(format!("{REPOSITORY}/target/axe-core/axe.min.js")).unwrap();
        let faults = "axe.run().then(all => all.violations.filter(it => ['serious', 'critical'].includes(it.impact)) \
                      .flatMap(it => it.nodes.map(node => `${node.html}: ${node.failureSummary}`)))";
        let script = json!({ "expression": format!("{axe};{faults}"), "awaitPromise": true, "returnByValue": true });
        assert_eq!(self.call("Runtime.evaluate", script)["result"]["value"], json!([]));
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        self.call(
            "Emulation.setDeviceMetricsOverride",
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false }),
        );
    }
}

impl Drop for Browser {
    /// Chromium ends with its pipe.
    fn drop(&mut self) {
        self.child.stdin.take();
        let _ = self.child.wait();
    }
}
