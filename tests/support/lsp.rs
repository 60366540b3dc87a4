//! A plain LSP client, which shares no code with the server.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// Only a server that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Client {
    child: Child,
    incoming: Receiver<Value>,
    last_id: u64,
    version: u64,
    /// What the server sent and nobody has asked for yet.
    pub unread: Vec<Value>,
}

/// Encodes more than the server does, as VS Code would.
pub fn uri(path: impl AsRef<Path>) -> String {
    let encode = |&byte: &u8| match byte.is_ascii_alphanumeric() || b"/-._".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    format!(
        "file://{}",
        path.as_ref().as_os_str().as_bytes().iter().map(encode).collect::<String>()
    )
}

pub fn document(path: impl AsRef<Path>) -> Value {
    json!({"textDocument": {"uri": uri(path)}})
}

/// Lines count from zero throughout.
pub fn cursor(path: impl AsRef<Path>, line: u64) -> Value {
    json!({"textDocument": {"uri": uri(path)}, "position": {"line": line, "character": 4}})
}

pub fn range([line, column]: [u64; 2], [end_line, end_column]: [u64; 2]) -> Value {
    json!({"start": {"line": line, "character": column}, "end": {"line": end_line, "character": end_column}})
}

impl Client {
    pub fn spawn(server: &mut Command) -> Client {
        let mut child = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let (sender, incoming) = channel();
        std::thread::spawn(move || {
            std::iter::from_fn(|| read_message(&mut output)).try_for_each(|it| sender.send(it))
        });
        Client { child, incoming, last_id: 0, version: 0, unread: Vec::new() }
    }

    /// A client that gives only `rootUri`, and whatever `extra` adds to the parameters.
    pub fn start(server: &mut Command, root: impl AsRef<Path>, mut extra: Value) -> Client {
        let mut client = Client::spawn(server);
        extra["rootUri"] = uri(root).into();
        if extra["capabilities"].is_null() {
            extra["capabilities"] = json!({});
        }
        client.request("initialize", extra);
        client.notify("initialized", json!({}));
        client
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.send_bytes(message.to_string().as_bytes());
    }

    pub fn send_bytes(&mut self, body: &[u8]) {
        let header = format!("Content-Length: {}\r\n\r\n", body.len());
        self.child.stdin.as_mut().unwrap().write_all(&[header.as_bytes(), body].concat()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    /// Sends a request, and returns its id.
    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.next(|message| message["id"] == id && message["method"].is_null())
    }

    pub fn has_responded(&mut self, id: u64) -> bool {
        self.unread.extend(self.incoming.try_iter());
        self.unread.iter().any(|message| message["id"] == id && message["method"].is_null())
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        let mut response = self.response(id);
        assert!(response["error"].is_null(), "{method}: {response}");
        response["result"].take()
    }

    /// Takes the first message from the server that is `wanted`.
    #[track_caller]
    pub fn next(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(index) = self.unread.iter().position(&wanted) {
                return self.unread.remove(index);
            }
            match self.incoming.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(message) => self.unread.push(message),
                Err(error) => panic!("{error}; the server had sent {:#?}", self.unread),
            }
        }
    }

    /// The parameters of the next notification or request of this method.
    #[track_caller]
    pub fn receive(&mut self, method: &str) -> Value {
        self.next(|message| message["method"] == method)["params"].take()
    }

    /// Answers the server's next request of this method, and returns its parameters.
    #[track_caller]
    pub fn answer(&mut self, method: &str, result: impl FnOnce(&Value) -> Value) -> Value {
        let mut request = self.next(|message| message["method"] == method);
        self.send(json!({"id": request["id"], "result": result(&request["params"])}));
        request["params"].take()
    }

    /// Waits until the user is shown a message that holds `text`.
    #[track_caller]
    pub fn is_told(&mut self, text: &str) {
        self.next(|it| {
            it["method"] == "window/showMessage"
                && it["params"]["message"].to_string().contains(text)
        });
    }

    /// Asks again until the server's state passes `check`.
    #[track_caller]
    pub fn until(&mut self, mut check: impl FnMut(&mut Client) -> bool) {
        let start = Instant::now();
        while !check(self) {
            assert!(start.elapsed() < PATIENCE, "the server had sent {:#?}", self.unread);
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn open(&mut self, path: impl AsRef<Path>) {
        let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        self.open_as(&uri(path), &text);
    }

    pub fn open_as(&mut self, uri: &str, text: &str) {
        let item = json!({"uri": uri, "languageId": "c", "version": self.version, "text": text});
        self.notify("textDocument/didOpen", json!({"textDocument": item}));
    }

    /// A null range replaces the whole text.
    pub fn edit(&mut self, path: impl AsRef<Path>, range: Value, text: &str) {
        self.version += 1;
        let document = json!({"uri": uri(path), "version": self.version});
        let changes = json!([{"range": range, "text": text}]);
        self.notify(
            "textDocument/didChange",
            json!({"textDocument": document, "contentChanges": changes}),
        );
    }

    /// Asks for hints in a range that ends far past the last line.
    pub fn begin_hints(&mut self, path: impl AsRef<Path>) -> u64 {
        let mut params = document(path);
        params["range"] = range([0, 0], [u32::MAX.into(), u32::MAX.into()]);
        self.begin("textDocument/inlayHint", params)
    }

    #[track_caller]
    pub fn hints(&mut self, path: impl AsRef<Path>) -> Vec<Value> {
        let id = self.begin_hints(path);
        let response = self.response(id);
        response["result"].as_array().unwrap_or_else(|| panic!("{response}")).clone()
    }

    /// The label of the hint on a line.
    #[track_caller]
    pub fn label(&mut self, path: impl AsRef<Path>, line: u64) -> Option<String> {
        let hint = self.hints(path).into_iter().find(|hint| hint["position"]["line"] == line)?;
        Some(hint["label"].as_str().unwrap().to_owned())
    }

    #[track_caller]
    pub fn command(&mut self, name: &str, argument: Value) {
        let params = json!({"command": format!("heatline.{name}"), "arguments": [argument]});
        self.request("workspace/executeCommand", params);
    }

    /// A number from the server's files under `/proc`, such as `VmRSS` in `status`.
    pub fn counter(&self, file: &str, name: &str) -> u64 {
        let text = std::fs::read_to_string(format!("/proc/{}/{file}", self.child.id())).unwrap();
        let rest = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        rest.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// The server's exit status. Its input stays open unless `close_input` is set.
    pub fn exit_code(&mut self, close_input: bool) -> Option<i32> {
        self.child.stdin.take_if(|_| close_input);
        self.until(|client| client.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read_message(output: &mut BufReader<impl Read>) -> Option<Value> {
    let headers = output.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let lengths: Vec<usize> =
        headers.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).collect();
    let mut body = vec![0; *lengths.first()?];
    output.read_exact(&mut body).ok()?;
    serde_json::from_slice(&body).ok()
}

/// Checks that the server has `annotation`'s costs on every line of every file that exists, and
/// no others. Returns how many lines that were.
pub fn check_line_costs(client: &mut Client, annotation: &Value) -> usize {
    let mut compared = 0;
    for file in annotation["files"].as_array().unwrap() {
        let path = Path::new(file["path"].as_str().unwrap());
        if !path.is_file() {
            continue;
        }
        client.open(path);
        let by_line = |lines: &Value, first: u64| {
            let line = |it: &Value| {
                (it["line"].as_u64().unwrap() - first, [it["self"].clone(), it["total"].clone()])
            };
            lines.as_array().unwrap().iter().map(line).collect::<std::collections::BTreeMap<_, _>>()
        };
        let expected = by_line(&file["lines"], 1);
        assert_eq!(
            by_line(&client.request("heatline/lineCosts", document(path)), 0),
            expected,
            "{path:?}"
        );
        let whole = annotation["selected"]["period"].as_f64().unwrap();
        for hint in client.hints(path) {
            let costs = expected.get(&hint["position"]["line"].as_u64().unwrap());
            let total = costs.map(|[_, total]| 100.0 * total["period"].as_f64().unwrap() / whole);
            let shown = total.filter(|&total| total >= 0.05).map(|total| format!("{total:.1}% "));
            assert!(shown.is_none_or(|it| hint["label"].to_string().contains(&it)), "{hint}");
        }
        compared += expected.len();
    }
    compared
}
