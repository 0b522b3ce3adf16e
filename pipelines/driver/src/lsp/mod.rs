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
use lsp_types::{
    CodeLensOptions, ExecuteCommandOptions, LspNotificationMethod, LspRequestMethod, MessageType,
    Position, Range, ServerCapabilities, ShowDocumentParams, ShowDocumentRequest,
    ShowMessageNotification, ShowMessageParams, TextDocumentIdentifier, TextDocumentSyncKind,
    TextDocumentSyncOptions, Uri, WorkspaceFolder,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::findings::Annotations;
use self::status::Status;
use crate::watch::{Signal, Watcher};

const OPEN_REPORT: &str = "whybroke.openReport";
const NOT_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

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
    state: Mutex<ClientState>,
}

#[derive(Default)]
struct ClientState {
    annotations: Annotations,
    /// The files with edits that are not on disk.
    unsaved: HashSet<PathBuf>,
    /// How many requests we have sent, which gives each its id.
    requests: i32,
}

pub(crate) fn run(mut args: Args) -> Result<()> {
    // Some editors add it to every server's command.
    args.flags.retain(|it| it != "--stdio");
    let (connection, _threads) = Connection::stdio();
    let mut given = connection.initialize(serde_json::to_value(capabilities())?)?;
    let first_folder = || path(&part::<WorkspaceFolder>(&given["workspaceFolders"][0])?.uri);
    let named = part(&given["rootUri"]).as_ref().and_then(path).or_else(first_folder);
    let root = named.map_or_else(std::env::current_dir, Ok)?;
    let client = Arc::new(Client {
        connection,
        capabilities: given["capabilities"].take(),
        root,
        state: Mutex::default(),
    });
    let saves = watch(&client, args.flags)
        .inspect_err(|it| client.show(MessageType::Error, &format!("{it:#}")))
        .ok();

    for message in &client.connection.receiver {
        match message {
            Message::Request(request) if client.connection.handle_shutdown(&request)? => break,
            Message::Request(request) => client.send(client.answer(request)),
            Message::Notification(Notification { method, params }) => {
                let file = document(&params);
                match method.as_str().into() {
                    LspNotificationMethod::TextDocumentDidChange => {
                        client.state().unsaved.extend([file])
                    }
                    LspNotificationMethod::TextDocumentDidSave
                    | LspNotificationMethod::TextDocumentDidClose => {
                        client.state().unsaved.remove(&file);
                        saves.iter().for_each(|it| drop(it.send(Signal::Saved)));
                    }
                    LspNotificationMethod::Exit => break,
                    _ => {}
                }
            }
            Message::Response(_) => {}
        }
    }
    Ok(())
}

fn capabilities() -> ServerCapabilities {
    let sync = TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(TextDocumentSyncKind::Incremental),
        save: Some(true.into()),
        ..Default::default()
    };
    ServerCapabilities {
        text_document_sync: Some(sync.into()),
        hover_provider: Some(true.into()),
        code_lens_provider: Some(CodeLensOptions::default()),
        code_action_provider: Some(true.into()),
        execute_command_provider: Some(ExecuteCommandOptions {
            commands: vec![OPEN_REPORT.to_owned()],
            ..Default::default()
        }),
        ..Default::default()
    }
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
            client.show(MessageType::Error, &format!("{error:#}"));
        }
    });
    Ok(sender)
}

impl Client {
    fn answer(&self, Request { id, method, params }: Request) -> Response {
        let file = document(&params);
        match method.as_str().into() {
            LspRequestMethod::TextDocumentHover => {
                let position: Position = part(&params["position"]).unwrap_or_default();
                let state = self.state();
                Response::new_ok(
                    id,
                    state.annotations.hover(&file, position.line, !state.unsaved.contains(&file)),
                )
            }
            LspRequestMethod::TextDocumentCodeLens => {
                Response::new_ok(id, self.state().annotations.lenses(&file))
            }
            LspRequestMethod::TextDocumentCodeAction => {
                let Range { start, end } = part(&params["range"]).unwrap_or_default();
                let state = self.state();
                let actions =
                    state.annotations.reverts(&file, start.line..=end.line, &state.unsaved);
                Response::new_ok(id, actions)
            }
            LspRequestMethod::WorkspaceExecuteCommand => {
                self.open_report();
                Response::new_ok(id, ())
            }
            _ => Response::new_err(
                id,
                ErrorCode::MethodNotFound as i32,
                format!("no method {method}"),
            ),
        }
    }

    fn open_report(&self) {
        let page = self.state().annotations.page.clone();
        if self.can("/window/showDocument/support") {
            self.ask::<ShowDocumentRequest>(ShowDocumentParams {
                uri: uri(&page),
                external: Some(true),
                take_focus: None,
                selection: None,
            });
        } else {
            self.show(MessageType::Info, &format!("the report is in {}", page.display()));
        }
    }

    /// Whether the editor has set the flag at this JSON pointer into its capabilities.
    fn can(&self, capability: &str) -> bool {
        self.capabilities.pointer(capability) == Some(&Value::Bool(true))
    }

    fn show(&self, kind: MessageType, text: &str) {
        let message = format!("whybroke: {text}");
        self.notify::<ShowMessageNotification>(ShowMessageParams { kind, message });
    }

    fn notify<N: lsp_types::Notification>(&self, params: N::Params) {
        self.send(Notification::new(N::METHOD.into(), params));
    }

    /// Sends a request, and does not wait for the answer.
    fn ask<R: lsp_types::Request>(&self, params: R::Params) {
        let mut state = self.state();
        state.requests += 1;
        self.send(Request::new(state.requests.into(), R::METHOD.into(), params));
    }

    /// Ignores a failure, which means that the editor is gone: the loop over its messages then ends.
    fn send(&self, message: impl Into<Message>) {
        let _ = self.connection.sender.send(message.into());
    }

    fn state(&self) -> MutexGuard<'_, ClientState> {
        self.state.lock().expect("no thread panics with the state")
    }
}

/// Decodes one part of a message. Only the parts that we use are decoded, so an editor that departs
/// from the protocol elsewhere in the message is still served.
fn part<T: DeserializeOwned>(value: &Value) -> Option<T> {
    T::deserialize(value).ok()
}

/// The file that a message is about, or an empty path if it names none.
fn document(params: &Value) -> PathBuf {
    let document = part::<TextDocumentIdentifier>(&params["textDocument"]);
    document.and_then(|it| path(&it.uri)).unwrap_or_default()
}

fn uri(path: &Path) -> Uri {
    let path = PathBuf::from_iter(path.components());
    format!("file://{}", percent_encode(path.as_os_str().as_bytes(), NOT_IN_PATHS)).into()
}

fn path(uri: &Uri) -> Option<PathBuf> {
    let bytes = Vec::from_iter(percent_decode_str(uri.as_ref().strip_prefix("file:")?));
    Some(Path::new(OsStr::from_bytes(&bytes)).components().collect())
}
