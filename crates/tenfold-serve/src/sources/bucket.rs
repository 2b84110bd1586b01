//! Objects in S3, a store that speaks its protocol, or Google Cloud Storage.

use std::io::Write;
use std::time::Duration;

use futures_util::StreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use reqwest::Url;
use tokio::runtime::Runtime;

use super::{Entry, Source, join, printable, unreadable};
use crate::error::{Error, Result, error};

pub struct Bucket {
    store: Box<dyn ObjectStore>,
    root: Path,
    name: String,
    runtime: Runtime,
}

/// Whether either kind of store has a setting `name`.
pub fn is_option(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.parse::<AmazonS3ConfigKey>().is_ok() || name.parse::<GoogleConfigKey>().is_ok()
}

impl Bucket {
    /// The `options` go before the environment's variables of the same names.
    pub fn open(url: &Url, options: &[(String, String)]) -> Result<Bucket> {
        let (runtime, name) = (super::runtime()?, printable(url.as_str()));
        let invalid = |cause: &dyn std::fmt::Display| error!(InvalidArgument, "{name}: {cause}");
        let root = Path::from_url_path(url.path()).map_err(|cause| invalid(&cause))?;
        let store = connect(url, options).map_err(|cause| invalid(&cause))?;
        Ok(Bucket { store, root, name, runtime })
    }

    fn path(&self, path: &str) -> Result<Path> {
        let parsed = Path::parse(join(self.root.as_ref(), path));
        parsed.map_err(|cause| self.failure(path, cause.into()))
    }

    /// A store's own error page may quote the request with its credentials, so only its code stays.
    fn failure(&self, path: &str, cause: object_store::Error) -> Error {
        let text = cause.to_string();
        let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
        let told =
            text.split('<').next().unwrap_or_default().to_string() + code.unwrap_or_default();
        let is_missing = matches!(cause, object_store::Error::NotFound { .. });
        unreadable(&join(&self.name, path), is_missing, told)
    }
}

fn connect(url: &Url, options: &[(String, String)]) -> object_store::Result<Box<dyn ObjectStore>> {
    let (is_s3, bucket) = (url.scheme() == "s3", url.host_str().unwrap_or_default());
    let text = |text: std::ffi::OsString| text.into_string().ok();
    let variables = std::env::vars_os().filter_map(|(name, value)| text(name).zip(text(value)));
    let prefix = if is_s3 { "AWS_" } else { "GOOGLE_" };
    let settings = tensorflow_endpoint()
        .into_iter()
        .chain(variables.filter(|(name, _)| name.starts_with(prefix)))
        .chain(options.iter().cloned())
        .map(|(name, value)| (name.to_ascii_lowercase(), value));
    // The next poll tries again, and a large file may take any time while it moves.
    let retry = RetryConfig {
        max_retries: 2,
        retry_timeout: Duration::from_secs(10),
        ..Default::default()
    };
    let client = ClientOptions::new()
        .with_allow_http(true)
        .with_timeout_disabled()
        .with_read_timeout(Duration::from_secs(30));
    if is_s3 {
        let mut store = AmazonS3Builder::new().with_client_options(client).with_retry(retry);
        for (name, value) in settings {
            if let Ok(key) = name.parse() {
                store = store.with_config(key, value);
            }
        }
        return Ok(Box::new(store.with_bucket_name(bucket).build()?));
    }
    let mut store = GoogleCloudStorageBuilder::new().with_client_options(client).with_retry(retry);
    for (name, value) in settings {
        if let Ok(key) = name.parse() {
            store = store.with_config(key, value);
        }
    }
    Ok(Box::new(store.with_bucket_name(bucket).build()?))
}

/// The endpoint that TensorFlow's own variables name.
fn tensorflow_endpoint() -> Option<(String, String)> {
    let endpoint = std::env::var("S3_ENDPOINT").ok()?;
    let scheme = match std::env::var("S3_USE_HTTPS").as_deref() {
        _ if endpoint.contains("://") => "",
        Ok("0") => "http://",
        _ => "https://",
    };
    Some(("AWS_ENDPOINT".into(), format!("{scheme}{endpoint}")))
}

impl Source for Bucket {
    fn list(&self, path: &str) -> Result<Option<Vec<Entry>>> {
        let folder = self.path(path)?;
        let found = self.runtime.block_on(self.store.list_with_delimiter(Some(&folder)));
        let found = found.map_err(|cause| self.failure(path, cause))?;
        let folders = found.common_prefixes.into_iter().map(|path| (path, true));
        let files = found.objects.into_iter().map(|object| (object.location, false));
        // Some tools mark a folder with an empty object of its name.
        let entries = folders.chain(files).filter(|(path, _)| *path != folder);
        let entry = |(path, is_folder): (Path, bool)| {
            Some(Entry { name: path.filename()?.into(), is_folder })
        };
        let entries: Vec<Entry> = entries.filter_map(entry).collect();
        let may_be_file = entries.is_empty() && path.is_empty() && !folder.as_ref().is_empty();
        Ok(if may_be_file && self.stamp(path).is_ok() { None } else { Some(entries) })
    }

    fn stamp(&self, path: &str) -> Result<String> {
        let object = self.runtime.block_on(self.store.head(&self.path(path)?));
        let object = object.map_err(|cause| self.failure(path, cause))?;
        Ok(format!("{} {} {:?}", object.size, object.last_modified, object.e_tag))
    }

    fn fetch(&self, path: &str, out: &mut dyn Write) -> Result<()> {
        let object = self.runtime.block_on(self.store.get(&self.path(path)?));
        let mut chunks = object.map_err(|cause| self.failure(path, cause))?.into_stream();
        while let Some(chunk) = self.runtime.block_on(chunks.next()) {
            let written = out.write_all(&chunk.map_err(|cause| self.failure(path, cause))?);
            written.map_err(|cause| unreadable(&join(&self.name, path), false, cause))?;
        }
        Ok(())
    }
}
