//! Models and configs on a web server and in buckets, all of which one mock on loopback plays.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use percent_encoding::percent_decode_str;
use serde_json::json;

use crate::client::{Folder, eventually, scaling, start, try_start};

/// Serves a folder to callers that have `pass` in their headers, unless it has a file `down`.
fn mock(folder: &Folder, pass: &'static str) -> String {
    let (listener, root) = (TcpListener::bind("127.0.0.1:0").unwrap(), folder.path(""));
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let _ = answer(stream, Path::new(&root), pass);
        }
    });
    address.to_string()
}

fn answer(mut stream: TcpStream, root: &Path, pass: &str) -> std::io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    let target = percent_decode_str(head.split(' ').nth(1).unwrap_or("/")).decode_utf8_lossy();
    let (path, query) = target[1..].split_once('?').unwrap_or((&target[1..], ""));
    let (path, prefix) =
        (root.join(path), query.split('&').find_map(|own| own.strip_prefix("prefix=")));
    let (status, kind, body) = match prefix {
        _ if root.join("down").exists() => (503, "text/plain", vec![]),
        _ if !head.contains(pass) => {
            (403, "text/xml", format!("<Error><Code>Denied</Code>{head}</Error>").into())
        }
        Some(prefix) => (200, "text/xml", bucket_page(&path, prefix).into()),
        None if path.is_dir() => {
            let link = |name: &String| format!("<a href=\"{name}\">{name}</a>");
            let links: String = ["../".into()].iter().chain(&names(&path)).map(link).collect();
            (200, "text/html", links.into())
        }
        None => {
            fs::read(path).map_or((404, "text/plain", vec![]), |bytes| (200, "data/any", bytes))
        }
    };
    let tag = body.iter().fold(0_u32, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
    write!(
        stream,
        "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\
         ETag: \"{tag}\"\r\nLast-Modified: Wed, 01 Jan 2025 00:00:00 GMT\r\n\r\n",
        body.len()
    )?;
    stream.write_all(if head.starts_with("HEAD") { &[] } else { &body })
}

/// A folder's name ends in a slash.
fn names(folder: &Path) -> Vec<String> {
    let name = |own: fs::DirEntry| {
        own.file_name().into_string().unwrap() + if own.path().is_dir() { "/" } else { "" }
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(name).collect()
}

/// S3 and Google Cloud Storage list objects alike.
fn bucket_page(bucket: &Path, prefix: &str) -> String {
    let entry = |name: &String| match name.ends_with('/') {
        true => format!("<CommonPrefixes><Prefix>{prefix}{name}</Prefix></CommonPrefixes>"),
        false => format!(
            "<Contents><Key>{prefix}{name}</Key><Size>1</Size>\
             <LastModified>2025-01-01T00:00:00Z</LastModified></Contents>"
        ),
    };
    let mut entries: Vec<String> = names(&bucket.join(prefix)).iter().map(entry).collect();
    entries.sort();
    format!("<ListBucketResult>{}</ListBucketResult>", entries.concat())
}

/// Serves a config and a model from under `root`, and takes their source away for a while.
fn follow(folder: &Folder, root: &str, flags: &[&str]) {
    folder.add_saved_model("bucket/m/1");
    let config = format!("model_config_list {{ config {{ name: 'm' base_path: '{root}/m' }} }}");
    folder.write("bucket/models.config", config);
    let server =
        start(&[&["--model_config_file", &format!("{root}/models.config")], flags].concat());
    assert_eq!(server.call("count", json!([0])).ok()["outputs"], json!([2.0]));
    let down = folder.write("down", "");
    server.await_states("m", &["1 AVAILABLE UNAVAILABLE"]);
    assert_eq!(server.call("", json!([0])).ok()["outputs"], json!([2.0]));
    folder.add_version("bucket/m", 7);
    fs::remove_file(down).unwrap();
    server.await_states("m", &["7 AVAILABLE OK", "1 END OK"]);
    assert_eq!(server.factor("m"), Some(7));
}

#[test]
fn a_web_server_is_followed() {
    let folder = Folder::new();
    let root = format!("http://{}/bucket", mock(&folder, "x-key: secret"));
    let headers = format!("--source_header=@{}", folder.write("headers", "X-Key: secret\n"));
    follow(&folder, &root, &[&headers]);
}

#[test]
fn google_cloud_storage_is_followed() {
    let folder = Folder::new();
    let endpoint =
        format!("--source_option=GOOGLE_BASE_URL=http://{}", mock(&folder, "Bearer secret"));
    follow(&folder, "gs://bucket", &[&endpoint, "--source_option=GOOGLE_BEARER_TOKEN=secret"]);
}

#[test]
fn s3_is_followed_and_its_errors_hold_no_credentials() {
    let folder = Folder::new();
    let endpoint =
        format!("--source_option=AWS_ENDPOINT=http://{}", mock(&folder, "Credential=good"));
    let flags = |key| [endpoint.as_str(), key, "--source_option=AWS_SECRET_ACCESS_KEY=secret"];
    follow(&folder, "s3://bucket", &flags("--source_option=AWS_ACCESS_KEY_ID=good"));
    let flags = flags("--source_option=AWS_ACCESS_KEY_ID=wrong");
    let refusal =
        try_start(&[&flags[..], &["--model_config_file=s3://bucket/models.config"]].concat());
    let message = refusal.err().unwrap().to_string();
    assert!(message.contains("Denied") && !message.contains("wrong"), "{message}");
}

#[test]
fn one_file_is_a_version_that_is_replaced_in_place() {
    let folder = Folder::new();
    folder.write("model.mlir", scaling(3));
    let url = format!("http://user:secret@{}/model.mlir?key=secret", mock(&folder, "Basic "));
    let server = start(&["--model_base_path", &url]);
    assert_eq!(server.factor("m/versions/1"), Some(3));
    folder.write("model.mlir", "func.func @");
    server.await_states("m", &["1 AVAILABLE DATA_LOSS"]);
    assert!(!server.get("/v1/models/m").text().1.contains("secret"));
    folder.write("model.mlir", scaling(4));
    eventually("it is replaced", || server.factor("m") == Some(4));
}
