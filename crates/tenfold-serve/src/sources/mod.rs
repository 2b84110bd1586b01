//! Where models and configs come from: a disk, a bucket or a web server.
//!
//! Every call blocks, and is made on the thread of the model or config that it serves, so that a
//! slow source delays nothing else.

mod bucket;
mod disk;
mod web;

use std::io::{self, Write};

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use reqwest::Url;

use crate::error::{Error, Result, error};
use crate::transport::tls;
use crate::{Flags, config};

const MAX_CONFIG_BYTES: usize = 16 << 20;

/// A file or a tree of them. Paths are relative to it, and the empty one is itself.
pub trait Source: Send {
    /// What a folder holds, or `None` if `path` is a file.
    fn list(&self, path: &str) -> Result<Option<Vec<Entry>>>;

    /// A text that changes when the file does.
    fn stamp(&self, path: &str) -> Result<String>;

    fn fetch(&self, path: &str, out: &mut dyn Write) -> Result<()>;
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub name: String,
    pub is_folder: bool,
}

/// What remote sources need to let the server in.
pub struct Access {
    headers: HeaderMap,
    options: Vec<(String, String)>,
}

impl Access {
    /// Errors quote no value, since that may be a secret.
    pub fn new(flags: &Flags) -> Result<Access> {
        let mut headers = HeaderMap::new();
        for given in &flags.source_header {
            let text = match given.strip_prefix('@') {
                Some(file) => String::from_utf8_lossy(&config::read_file(file.as_ref())?).into(),
                None => given.clone(),
            };
            for line in text.lines().filter(|line| !line.trim().is_empty()) {
                let (name, value) = header(line).ok_or_else(|| {
                    error!(InvalidArgument, "expected 'NAME: VALUE' in --source_header")
                })?;
                headers.append(name, value);
            }
        }
        let option = |given: &String| match given.split_once('=') {
            Some((name, value)) if bucket::is_option(name) => Ok((name.into(), value.into())),
            Some((name, _)) => Err(error!(InvalidArgument, "there is no source option '{name}'")),
            None => Err(error!(InvalidArgument, "expected NAME=VALUE in --source_option")),
        };
        Ok(Access {
            headers,
            options: flags.source_option.iter().map(option).collect::<Result<_>>()?,
        })
    }

    pub fn open(&self, place: &str) -> Result<Box<dyn Source>> {
        let url = || {
            Url::parse(place).map_err(|cause| error!(InvalidArgument, "a URL is invalid: {cause}"))
        };
        Ok(match place.split_once("://") {
            None => Box::new(disk::Disk(place.into())),
            Some(("file", path)) => Box::new(disk::Disk(path.into())),
            Some(("s3" | "gs", _)) => Box::new(bucket::Bucket::open(&url()?, &self.options)?),
            Some(("http" | "https", _)) => Box::new(web::Web::open(url()?, &self.headers)?),
            Some((scheme, _)) => {
                let known = "a path, or s3, gs, http or https";
                return Err(error!(Unimplemented, "expected {known}, but found {scheme}://"));
            }
        })
    }
}

fn header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    let mut value: HeaderValue = value.trim().parse().ok()?;
    value.set_sensitive(true);
    Some((name.trim().parse().ok()?, value))
}

/// A place as logs and errors may show it: without a URL's user, password and query.
pub fn printable(place: &str) -> String {
    let Some((scheme, rest)) = place.split_once("://") else { return place.into() };
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
}

pub fn join(folder: &str, name: &str) -> String {
    match (folder, name) {
        ("", only) | (only, "") => only.into(),
        _ => format!("{}/{name}", folder.trim_end_matches('/')),
    }
}

/// The bytes of a source that is one small file.
pub fn read(source: &dyn Source) -> Result<Vec<u8>> {
    let mut out = Bounded { out: Vec::new(), room: MAX_CONFIG_BYTES };
    source.fetch("", &mut out)?;
    Ok(out.out)
}

/// A writer that stops a source which never ends.
pub struct Bounded<W> {
    pub out: W,
    pub room: usize,
}

impl<W: Write> Write for Bounded<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() > self.room {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.out.write(bytes).inspect(|written| self.room -= written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn unreadable(place: &str, is_missing: bool, cause: impl std::fmt::Display) -> Error {
    match is_missing {
        true => error!(NotFound, "there is no {place}"),
        false => error!(Unavailable, "cannot read {place}: {cause}"),
    }
}

/// Drives the requests of one remote source.
fn runtime() -> Result<tokio::runtime::Runtime> {
    // It fails if the process has a provider already.
    let _ = tls::provider().install_default();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|cause| error!(ResourceExhausted, "cannot start a client: {cause}"))
}
