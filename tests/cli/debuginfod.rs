//! debuginfod, against stand-ins on loopback that behave well and badly.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;

use crate::support::builds::{COMPILE, Lines, Project, files_in, shows_source};
use crate::support::line_of;
use crate::support::lsp::Client;

pub(crate) struct Server {
    pub(crate) url: String,
    /// The head of the latest request.
    head: Arc<Mutex<Vec<String>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

/// `answer` is given the last part of each request's path.
pub(crate) fn serve(mut answer: impl FnMut(&str, &mut TcpStream) + Send + 'static) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = Server {
        url: format!("http://{}", listener.local_addr().unwrap()),
        head: Arc::default(),
        requests: Arc::default(),
    };
    let (requests, latest) = (server.requests.clone(), server.head.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let name = head[0].split(' ').nth(1).unwrap().rsplit('/').next().unwrap();
            requests.lock().unwrap().push(name.to_owned());
            latest.lock().unwrap().clone_from(&head);
            answer(name, &mut stream);
        }
    });
    server
}

fn send(stream: &mut TcpStream, status: u32, length: usize, body: &[u8]) {
    let head =
        format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
    // The client may have given up.
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
}

/// A project with nothing but its recording and a stripped program, and the files taken from it.
pub(crate) fn stripped() -> (Project, Project) {
    let (project, store) = (Project::recorded("cc"), Project::new());
    let store_path = store.as_ref().display();
    project.sh(&format!(
        "objcopy --only-keep-debug app {store_path}/debuginfo; strip app; cp app {store_path}/executable; rm *.c *.h"
    ));
    (project, store)
}

pub(crate) fn from_store(store: Project) -> impl FnMut(&str, &mut TcpStream) + Send {
    move |name, stream| match fs::read(store.path(name)) {
        Ok(file) => send(stream, 200, file.len(), &file),
        Err(_) => send(stream, 404, 0, &[]),
    }
}

pub(crate) fn asking(project: &Project, name: &str, urls: &str) -> Command {
    let mut command = project.tool(name);
    command.env("DEBUGINFOD_URLS", urls);
    command
}

fn cached(project: &Project) -> Vec<String> {
    files_in(&project.path(".cache/debuginfod_client"))
}

#[test]
fn binaries_debug_info_and_sources_are_fetched_once() {
    let (project, store) = stripped();
    let id = project.build_id("app");
    project.sh("rm app");
    let (empty, server) = (serve(|_, stream| send(stream, 404, 0, &[])), serve(from_store(store)));
    let urls = format!("{} {}/", empty.url, server.url);
    Lines::of(&mut asking(&project, "prof-report", &urls)).whole();
    assert_eq!(cached(&project), [format!("{id}/debuginfo"), format!("{id}/executable")]);

    shows_source(&mut asking(&project, "annotate", &urls));
    let asked = server.requests.lock().unwrap().clone();
    assert_eq!(asked[..2], ["executable", "debuginfo"]);
    shows_source(asking(&project, "annotate", &urls).args(["-s", "sum"]));
    assert_eq!(*server.requests.lock().unwrap(), asked);

    // Without the variable, not even the cache is read.
    project.lines(&[]).has_no_lines();
}

#[test]
fn a_bad_server_costs_one_warning_and_leaves_the_cache_clean() {
    let (project, store) = stripped();
    store.sh(&format!("cc {COMPILE} -O1 -o other"));
    let (other, right) =
        (fs::read(store.path("other")).unwrap(), fs::read(store.path("debuginfo")).unwrap());
    let stripped = fs::read(store.path("executable")).unwrap();
    let (half, length) = (right[..right.len() / 2].to_vec(), right.len());
    let (cut, trickled) = (half.clone(), right.clone());
    let trickle = move |_: &str, stream: &mut TcpStream| {
        send(stream, 200, length, &[]);
        while stream.write_all(&trickled[..1]).is_ok() {
            std::thread::sleep(Duration::from_millis(50));
        }
    };
    let mut held = Vec::new();
    // Bound, so that nothing else can answer there, but never accepting.
    let deaf = TcpListener::bind("127.0.0.1:0").unwrap();
    let cases = [
        (serve(move |_, stream| send(stream, 200, other.len(), &other)).url, "wrong file"),
        (serve(move |_, stream| send(stream, 200, stripped.len(), &stripped)).url, "wrong file"),
        (serve(move |_, stream| send(stream, 200, half.len(), &half)).url, "wrong file"),
        (serve(|_, stream| send(stream, 200, 6, b"<html>")).url, "wrong file"),
        (serve(move |_, stream| send(stream, 200, length, &cut)).url, "is not used"),
        (serve(|_, stream| send(stream, 503, 0, &[])).url, "503"),
        (serve(|_, _| {}).url, "is not used"),
        (serve(move |_, stream| held.push(stream.try_clone())).url, "too slow"),
        (serve(trickle).url, "too slow"),
        (format!("http://{}", deaf.local_addr().unwrap()), "too slow"),
    ];
    for (url, cause) in &cases {
        let patience = if *cause == "too slow" { "1" } else { "60" };
        let lines =
            Lines::of(asking(&project, "prof-report", url).env("DEBUGINFOD_TIMEOUT", patience));
        lines.has_no_lines();
        lines.warns(cause);
        assert_eq!(lines.warnings.iter().filter(|it| it.contains("debuginfod server")).count(), 1);
        assert_eq!(cached(&project), [""; 0], "{cause}");
    }
    let urls = format!("{} {}", cases[0].0, serve(from_store(store)).url);
    assert!(Lines::of(&mut asking(&project, "prof-report", &urls)).has("rotate mix.h:8"));
}

#[test]
fn a_file_that_is_too_large_does_not_end_the_asking() {
    let (project, store) = stripped();
    project.sh("rm app");
    let mut answer = from_store(store);
    let server = serve(move |name, stream| match name {
        "executable" => send(stream, 200, 1 << 40, &[]),
        _ => answer(name, stream),
    });
    let lines = Lines::of(&mut asking(&project, "prof-report", &server.url));
    lines.warns("DEBUGINFOD_MAXSIZE");
    assert!(lines.has("rotate mix.h:8"), "{lines:#?}");
}

#[test]
fn the_variables_mean_what_they_do_to_elfutils() {
    let (project, store) = stripped();
    project.sh("printf 'Authorization: Bearer abc\\r\\n \\n' >headers");
    let server = serve(from_store(store));
    let mut report = asking(&project, "prof-report", &format!("{}/buildid/", server.url));
    report.env("DEBUGINFOD_HEADERS_FILE", "headers").env("DEBUGINFOD_TIMEOUT", "-1");
    Lines::of(report.env("DEBUGINFOD_MAXSIZE", "0").env("DEBUGINFOD_MAXTIME", "0")).whole();
    let head = server.head.lock().unwrap();
    assert_eq!(head[0], format!("GET /buildid/{}/debuginfo HTTP/1.1", project.build_id("app")));
    assert!(head.contains(&"authorization: Bearer abc".into()), "{head:?}");
}

#[test]
fn the_editor_answers_while_a_server_stalls() {
    let (project, store) = stripped();
    project.sh(&format!(
        "cp -p {0}/*.c {0}/*.h .; touch -d yesterday *.c *.h",
        store.as_ref().display()
    ));
    let ((arrived, arrival), (release, released)) = (channel(), channel::<()>());
    let symbols = store.path("debuginfo").display().to_string();
    let mut answer = from_store(store);
    let server = serve(move |name, stream| {
        let _ = (arrived.send(()), released.recv());
        answer(name, stream);
    });
    let mut command = asking(&project, "ls", &server.url);
    let mut client = Client::start(command.env("DEBUGINFOD_TIMEOUT", "600"), &project, json!({}));
    let (source, hot) = (project.path("sum.c"), line_of(project.path("sum.c"), "/* hot */") - 1);
    client.open(&source);
    assert_eq!(client.label(&source, hot), None);
    arrival.recv_timeout(Duration::from_secs(60)).unwrap();

    // A new recording is loaded too, which has to stop all other work on the database.
    project.record(&symbols, "/srv/second");
    project.sh("mv app second");
    client.is_told("second (100.0%)");
    drop(release);
    client.until(|client| client.label(&source, hot).is_some());
}

#[test]
fn the_editor_is_told_of_a_failed_download() {
    let (project, _store) = stripped();
    let server = serve(|_, stream| send(stream, 500, 0, b""));
    Client::start(&mut asking(&project, "ls", &server.url), &project, json!({})).is_told("500");
}
