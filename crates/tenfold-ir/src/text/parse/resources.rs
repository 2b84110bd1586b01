//! The section `{-# ... #-}` at the end of a file, which holds the bytes of `dense_resource`
//! constants.

use rustc_hash::FxHashMap;
use tenfold_tensor::Buffer;

use super::Parser;
use super::elements::decode_hex;
use crate::{DType, Name, Result, Tensor, error};

/// A blob starts with the alignment that it asks for.
const HEADER_BYTES: usize = 4;

pub(super) type Blobs<'a> = FxHashMap<Name, Blob<'a>>;

pub(super) struct Blob<'a> {
    text: &'a str,
    bytes: Option<Buffer>,
}

impl<'a> Parser<'a> {
    /// The resource whose name comes next, or `None` if the file leaves it out.
    pub(super) fn resource(&mut self, dtype: DType, dims: &[usize]) -> Result<Option<Tensor>> {
        let name = self.key("a resource's name")?;
        if self.resources.is_none() {
            self.resources = Some(self.read_ahead()?);
        }
        let Some(blob) = self.resources.as_mut().and_then(|blobs| blobs.get_mut(&name)) else {
            return Ok(None);
        };
        let bytes = blob.bytes.take().map_or_else(|| decode_hex(blob.text), Ok)?;
        let data = bytes.slice(HEADER_BYTES..bytes.len());
        blob.bytes = Some(bytes);
        let data = data.ok_or_else(|| error!("the resource {name} lacks its alignment"))?;
        let tensor = Tensor::from_buffer(dtype, dims, data);
        tensor.map(Some).map_err(|error| error!("the resource {name} does not fit: {error}"))
    }

    fn read_ahead(&mut self) -> Result<Blobs<'a>> {
        let start = self.position;
        let mut blobs = Blobs::default();
        while !self.is_at_end() {
            match self.peek() {
                b'"' => drop(self.raw_string()?),
                b'{' if self.rest().starts_with("{-#") => blobs.extend(self.file_metadata()?),
                _ => self.position = self.text.ceil_char_boundary(self.position + 1),
            }
        }
        self.position = start;
        Ok(blobs)
    }

    /// The blobs of the `builtin` dialect. Other entries mean nothing to Tenfold.
    pub(super) fn file_metadata(&mut self) -> Result<Blobs<'a>> {
        let mut blobs = Blobs::default();
        self.list("{-#", "#-}", |p| {
            let section = p.entry_name()?;
            p.list("{", "}", |p| {
                let is_wanted = p.entry_name()? == "builtin" && section == "dialect_resources";
                p.list("{", "}", |p| {
                    let name = p.entry_name()?;
                    if !(p.eat("true") || p.eat("false")) {
                        let blob = Blob { text: p.raw_string()?, bytes: None };
                        blobs.extend(is_wanted.then_some((name, blob)));
                    }
                    Ok(())
                })
            })
        })?;
        Ok(blobs)
    }

    fn entry_name(&mut self) -> Result<Name> {
        let name = self.key("a name")?;
        self.expect(":")?;
        Ok(name)
    }
}
