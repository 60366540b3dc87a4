//! LSP's framing of messages.
//!
//! tower-lsp's own ends the session at the first message that it cannot decode, and an editor
//! may send any bytes that a source file holds.

use std::io::{self, BufRead, Read, Write};

use serde::Serialize;

/// The next message's body, or `None` at the end of the input.
pub(crate) fn read(input: &mut impl BufRead) -> Option<String> {
    let mut length = None;
    for header in input.split(b'\n') {
        let header = header.ok()?.trim_ascii().to_ascii_lowercase();
        if let Some(value) = header.strip_prefix(b"content-length:") {
            length = str::from_utf8(value.trim_ascii()).ok()?.parse().ok();
        } else if header.is_empty() && length.is_some() {
            break;
        }
    }
    let mut body = Vec::new();
    input.take(length?).read_to_end(&mut body).ok()?;
    Some(String::from_utf8_lossy(&body).into_owned())
}

/// A client that has gone closes the input too, so a failure needs no report.
pub(crate) fn write(message: &impl Serialize) {
    let Ok(body) = serde_json::to_string(message) else { return };
    let mut output = io::stdout().lock();
    let _ = write!(output, "Content-Length: {}\r\n\r\n{body}", body.len());
    let _ = output.flush();
}

/// tower-lsp would first build a tree of JSON values, which takes longer than making a listing.
pub(crate) fn notify(method: &str, params: &impl Serialize) {
    #[derive(Serialize)]
    struct Notification<'a, T> {
        jsonrpc: &'a str,
        method: &'a str,
        params: T,
    }
    write(&Notification { jsonrpc: "2.0", method, params });
}
