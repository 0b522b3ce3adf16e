//! `whybroke lsp`: what `watch` does, behind the Language Server Protocol.

mod findings;
mod status;

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde_json::{Value, json};

use self::findings::Findings;
use self::status::Status;
use crate::watch::{Signal, Watcher};

const OPEN_REPORT: &str = "whybroke.openReport";
const NOT_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// The protocol's numbers for the kinds of message.
const ERROR: u8 = 1;
const INFO: u8 = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Options of analyze, over those of whybroke.toml
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "OPTION")]
    flags: Vec<OsString>,
}

/// What the thread that answers requests shares with the one that watches.
struct Client {
    connection: Connection,
    capabilities: Value,
    /// The project's folder as the editor names it, which may be through a link.
    root: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    findings: Findings,
    /// The files with edits that are not on disk.
    unsaved: HashSet<PathBuf>,
    requests: i32,
}

pub(crate) fn run(mut args: Args) -> Result<()> {
    // Some editors add it to every server's command.
    args.flags.retain(|it| it != "--stdio");
    let (connection, _threads) = Connection::stdio();
    let mut given = connection.initialize(json!({
        "textDocumentSync": { "openClose": true, "change": 2, "save": true },
        "hoverProvider": true,
        "codeLensProvider": {},
        "codeActionProvider": true,
        "executeCommandProvider": { "commands": [OPEN_REPORT] },
    }))?;
    let named = path(&given["rootUri"]).or(path(&given["workspaceFolders"][0]["uri"]));
    let root = named.map_or_else(std::env::current_dir, Ok)?;
    let client = Arc::new(Client {
        connection,
        capabilities: given["capabilities"].take(),
        root,
        state: Mutex::default(),
    });
    let saves =
        watch(&client, args.flags).inspect_err(|it| client.show(ERROR, &format!("{it:#}"))).ok();

    for message in &client.connection.receiver {
        match message {
            Message::Request(request) if client.connection.handle_shutdown(&request)? => break,
            Message::Request(request) => client.send(client.answer(request)),
            Message::Notification(Notification { method, params }) => {
                let file = path(&params["textDocument"]["uri"]).unwrap_or_default();
                match &method[..] {
                    "textDocument/didChange" => client.state().unsaved.extend([file]),
                    "textDocument/didSave" | "textDocument/didClose" => {
                        client.state().unsaved.remove(&file);
                        saves.iter().for_each(|it| drop(it.send(Signal::Saved)));
                    }
                    "exit" => break,
                    _ => {}
                }
            }
            Message::Response(_) => {}
        }
    }
    Ok(())
}

fn watch(client: &Arc<Client>, flags: Vec<OsString>) -> Result<Sender<Signal>> {
    std::env::set_current_dir(&client.root)?;
    let options = crate::config::options(&flags)?;
    let watcher = Watcher::new(&options, flags)?;
    let folder = watcher.version.folder();
    let sources = client.root.join(folder.strip_prefix(std::env::current_dir()?).unwrap_or(folder));
    let (client, sender) = (client.clone(), watcher.sender.clone());
    std::thread::spawn(move || {
        let mut status = Status::new(&client, sources, client.root.join(options.running.out));
        if let Err(error) = watcher.follow(Stdio::null, |news| status.tell(news)) {
            client.show(ERROR, &format!("{error:#}"));
        }
    });
    Ok(sender)
}

impl Client {
    fn answer(&self, Request { id, method, params }: Request) -> Response {
        let file = path(&params["textDocument"]["uri"]).unwrap_or_default();
        let line = |position: &Value| position["line"].as_u64().unwrap_or(0);
        let state = self.state();
        let result = match &method[..] {
            "textDocument/hover" => state.findings.hover(&file, line(&params["position"])),
            "textDocument/codeLens" => state.findings.lenses(&file),
            "textDocument/codeAction" => {
                let lines = line(&params["range"]["start"])..=line(&params["range"]["end"]);
                state.findings.reverts(&file, lines, &state.unsaved)
            }
            "workspace/executeCommand" => {
                let page = state.findings.page.clone();
                drop(state);
                if self.can("/window/showDocument/support") {
                    self.ask("window/showDocument", json!({ "uri": uri(&page), "external": true }));
                } else {
                    self.show(INFO, &format!("the report is in {}", page.display()));
                }
                Value::Null
            }
            _ => {
                return Response::new_err(
                    id,
                    ErrorCode::MethodNotFound as i32,
                    format!("no method {method}"),
                );
            }
        };
        Response::new_ok(id, result)
    }

    fn can(&self, capability: &str) -> bool {
        self.capabilities.pointer(capability) == Some(&Value::Bool(true))
    }

    fn show(&self, kind: u8, text: &str) {
        self.notify(
            "window/showMessage",
            json!({ "type": kind, "message": format!("whybroke: {text}") }),
        );
    }

    fn notify(&self, method: &str, params: Value) {
        self.send(Notification::new(method.to_owned(), params));
    }

    /// No answer is awaited.
    fn ask(&self, method: &str, params: Value) {
        let mut state = self.state();
        state.requests += 1;
        self.send(Request::new(state.requests.into(), method.to_owned(), params));
    }

    /// If the editor is gone, the loop over its messages ends too.
    fn send(&self, message: impl Into<Message>) {
        let _ = self.connection.sender.send(message.into());
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no thread panics with the state")
    }
}

fn uri(path: &Path) -> String {
    let path = PathBuf::from_iter(path.components());
    format!("file://{}", percent_encode(path.as_os_str().as_bytes(), NOT_IN_PATHS))
}

fn path(uri: &Value) -> Option<PathBuf> {
    let bytes = Vec::from_iter(percent_decode_str(uri.as_str()?.strip_prefix("file:")?));
    Some(Path::new(OsStr::from_bytes(&bytes)).components().collect())
}
