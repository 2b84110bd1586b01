//! A file on a web server, or a tree of them behind index pages.

use std::collections::BTreeSet;
use std::error::Error as _;
use std::io::Write;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::header::{
    AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, ETAG, HeaderMap, HeaderValue, LAST_MODIFIED,
};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, Method, Response, StatusCode, Url};
use tokio::runtime::Runtime;
use tonic::Code;

use super::{Bounded, Entry, MAX_CONFIG_BYTES, Source, printable, unreadable};
use crate::error::{Error, Result};

const MAX_REDIRECTS: usize = 10;

pub struct Web {
    client: Client,
    root: Url,
    runtime: Runtime,
}

impl Web {
    pub fn open(root: Url, headers: &HeaderMap) -> Result<Web> {
        let runtime = super::runtime()?;
        // The client keeps `Authorization` from other hosts, but would hand them any other header.
        let stays = headers.keys().any(|name| name != AUTHORIZATION);
        let redirect = move |attempt: Attempt| {
            let (earlier, origin) = (attempt.previous(), attempt.url().origin());
            match earlier.iter().any(|url| url.origin() != origin) {
                _ if earlier.len() > MAX_REDIRECTS => attempt.error("there are too many redirects"),
                true if stays => attempt.error("it would take the headers to another host"),
                _ => attempt.follow(),
            }
        };
        let client = Client::builder()
            .default_headers(headers.clone())
            .redirect(Policy::custom(redirect))
            .referer(false)
            .connect_timeout(Duration::from_secs(5))
            .read_timeout(Duration::from_secs(30))
            // Nothing runs between polls that would notice a connection closing.
            .pool_max_idle_per_host(0)
            .build();
        Ok(Web { client: client.map_err(|cause| failure(&root, cause))?, root, runtime })
    }

    fn url(&self, path: &str, is_folder: bool) -> Url {
        let mut url = self.root.clone();
        let steps = path.split('/').filter(|step| !step.is_empty()).chain(is_folder.then_some(""));
        for step in steps {
            if let Ok(mut all) = url.path_segments_mut() {
                all.pop_if_empty().push(step);
            }
        }
        url
    }

    fn request(&self, method: Method, url: &Url) -> Result<Response> {
        let sent =
            self.runtime.block_on(async { self.client.request(method, url.clone()).send().await });
        sent.and_then(Response::error_for_status).map_err(|cause| failure(url, cause))
    }

    /// A signed URL is good for one method only, so a refusal of `HEAD` is not final.
    fn headers(&self, url: &Url) -> Result<HeaderMap> {
        let response = self.request(Method::HEAD, url).or_else(|_| self.request(Method::GET, url));
        Ok(response?.headers().clone())
    }

    fn download(&self, url: &Url, out: &mut dyn Write) -> Result<()> {
        let mut response = self.request(Method::GET, url)?;
        while let Some(chunk) =
            self.runtime.block_on(response.chunk()).map_err(|cause| failure(url, cause))?
        {
            out.write_all(&chunk)
                .map_err(|cause| unreadable(&printable(url.as_str()), false, cause))?;
        }
        Ok(())
    }
}

fn failure(url: &Url, cause: reqwest::Error) -> Error {
    let (status, cause) = (cause.status(), cause.without_url());
    let root = std::iter::successors(cause.source(), |&cause| cause.source()).last();
    let told = root.map_or_else(|| cause.to_string(), ToString::to_string);
    unreadable(&printable(url.as_str()), status == Some(StatusCode::NOT_FOUND), told)
}

/// The links of an index page to what lies right in its folder.
fn links(folder: &Url, page: &str) -> Vec<Entry> {
    let entry = |after: &str| {
        let quote = after.chars().next().filter(|quote| ['"', '\''].contains(quote))?;
        let link = folder.join(after[1..].split(quote).next()?).ok()?;
        let path = link.path().strip_prefix(folder.path())?;
        let name = percent_decode_str(path.trim_end_matches('/')).decode_utf8().ok()?;
        let is_child = link.origin() == folder.origin() && !name.is_empty() && !name.contains('/');
        is_child.then(|| Entry { name: name.into(), is_folder: path.ends_with('/') })
    };
    // A page may link to a file more than once.
    let all: BTreeSet<Entry> = page.split("href=").skip(1).filter_map(entry).collect();
    all.into_iter().collect()
}

impl Source for Web {
    fn list(&self, path: &str) -> Result<Option<Vec<Entry>>> {
        if path.is_empty() && !self.root.path().ends_with('/') {
            let is_page = |ty: &HeaderValue| ty.as_bytes().starts_with(b"text/html");
            match self.headers(&self.root) {
                Ok(headers) if !headers.get(CONTENT_TYPE).is_some_and(is_page) => return Ok(None),
                // Some servers know a folder only with its slash.
                Err(error) if error.code != Code::NotFound => return Err(error),
                _ => {}
            }
        }
        let folder = self.url(path, true);
        let mut page = Bounded { out: Vec::new(), room: MAX_CONFIG_BYTES };
        self.download(&folder, &mut page)?;
        Ok(Some(links(&folder, &String::from_utf8_lossy(&page.out))))
    }

    fn stamp(&self, path: &str) -> Result<String> {
        let headers = self.headers(&self.url(path, false))?;
        Ok(format!("{:?}", [ETAG, LAST_MODIFIED, CONTENT_LENGTH].map(|name| headers.get(name))))
    }

    fn fetch(&self, path: &str, out: &mut dyn Write) -> Result<()> {
        self.download(&self.url(path, false), out)
    }
}
