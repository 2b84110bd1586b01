//! Reads and writes one array.

use std::io::{self, Write};

use tenfold_ir::{DType, Dims, Result, Tensor, ensure, error};
use tenfold_tensor::limits::check_allocation;
use tenfold_tensor::{Buffer, Class, element_count, row_major_strides};

use super::header::{Header, MAGIC};

/// NumPy's codes for the types that it shares with Tenfold.
const CODES: [(&str, DType); 14] = [
    ("b1", DType::Bool),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::C64),
    ("c16", DType::C128),
];

/// Whether `bytes` begin as a .npy file does.
pub fn is_npy(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// The array in a .npy file.
pub fn read(file: &Buffer) -> Result<Tensor> {
    let mut data = &file[..];
    let Header { descr, fortran_order, shape } = Header::take(&mut data)?;
    let big_endian = descr.starts_with('>');
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let count = element_count(&shape)?;
    let expect_elements = |width: usize| {
        let needed = count as u128 * width as u128;
        ensure!(
            needed == data.len() as u128,
            "an array of shape {shape:?} and type '{descr}' needs {needed} bytes, but there are {}",
            data.len()
        );
        Ok::<(), tenfold_ir::Error>(())
    };
    let length_after =
        |kind| code.strip_prefix(kind)?.parse::<u32>().ok().map(|length| length as usize);
    let tensor = if let Some(&(_, dtype)) = CODES.iter().find(|&&(own, _)| own == code) {
        expect_elements(dtype.width())?;
        let swapped = || {
            Buffer::filled(data.len(), |bytes| {
                bytes.copy_from_slice(data);
                bytes.chunks_exact_mut(dtype.real().width()).for_each(<[u8]>::reverse);
            })
        };
        let shared = file.slice_ref(data).filter(|_| !big_endian);
        Tensor::from_buffer(dtype, &shape, shared.unwrap_or_else(swapped))?
    } else if let Some(width) = length_after('S').or(length_after('U').map(|length| 4 * length)) {
        expect_elements(width)?;
        check_allocation(count, size_of::<Vec<u8>>())?;
        let string = |index: usize| {
            let padded = &data[index * width..][..width];
            let mut bytes =
                if code.starts_with('U') { utf8_of(padded, big_endian)? } else { padded.to_vec() };
            bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
            Ok(bytes)
        };
        Tensor::from_strings(&shape, (0..count).map(string).collect::<Result<_>>()?)?
    } else {
        let help = match code {
            "O" => "it holds pickled objects; save strings with array.astype(str) or astype(bytes)",
            _ => "save it with array.astype(\"float32\"), or as another standard type",
        };
        return Err(error!(
            "expected an array of numbers or strings, but found the type '{descr}'"
        )
        .help(help));
    };
    if fortran_order { to_row_major(&tensor) } else { Ok(tensor) }
}

fn utf8_of(utf32: &[u8], big_endian: bool) -> Result<Vec<u8>> {
    let decode = if big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
    let text: Option<String> =
        utf32.as_chunks().0.iter().map(|&unit| char::from_u32(decode(unit))).collect();
    text.map(String::into_bytes).ok_or_else(|| error!("a string is not valid Unicode"))
}

fn to_row_major(tensor: &Tensor) -> Result<Tensor> {
    let reversed: Dims = tensor.shape().iter().rev().copied().collect();
    let strides = row_major_strides(&reversed);
    Ok(tensor.take(tensor.shape(), |mut position| {
        let mut source = 0;
        for (size, stride) in reversed.iter().zip(&strides) {
            source += position % size * stride;
            position /= size;
        }
        source
    })?)
}

/// `tensor`, or if NumPy lacks its type, the same in one that holds all its values.
pub fn storable(tensor: &Tensor) -> io::Result<Tensor> {
    let dtype = match tensor.dtype() {
        dtype if dtype == DType::String || CODES.iter().any(|&(_, own)| own == dtype) => dtype,
        dtype if dtype.class() == Class::Signed => DType::I8,
        dtype if dtype.class() == Class::Unsigned => DType::U8,
        _ => DType::F32,
    };
    tensor.cast(dtype).map_err(io::Error::other)
}

/// The header of an array of a storable type. Strings take `longest` bytes each.
pub fn header(dtype: DType, longest: usize, shape: &[usize]) -> Vec<u8> {
    let descr = match CODES.iter().find(|&&(_, own)| own == dtype) {
        Some((code, _)) => format!("{}{code}", if dtype.width() == 1 { '|' } else { '<' }),
        None => format!("|S{longest}"),
    };
    Header { descr, fortran_order: false, shape: shape.into() }.to_bytes()
}

/// Writes a .npy file.
pub fn write(tensor: &Tensor, out: &mut dyn Write) -> io::Result<()> {
    let tensor = storable(tensor)?;
    let strings = tensor.as_strings().unwrap_or_default();
    let padding = vec![0; strings.iter().map(Vec::len).max().unwrap_or(0).max(1)];
    out.write_all(&header(tensor.dtype(), padding.len(), tensor.shape()))?;
    for string in strings {
        out.write_all(string)?;
        out.write_all(&padding[string.len()..])?;
    }
    out.write_all(tensor.bytes())
}
