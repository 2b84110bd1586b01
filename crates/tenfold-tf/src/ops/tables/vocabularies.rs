//! Ops that read vocabularies: text files with an entry on each line.

use rustc_hash::FxHashMap;
use tenfold_ir::Scalar;
use tenfold_text::numbers;

use super::access::either_handle;
use super::table_of;
use crate::ops::prelude::*;
use crate::ops::strings::{Bytes, TextOperand, bytes, shown};

const WHOLE_LINE: i64 = -2;
const LINE_NUMBER: i64 = -1;

either_handle! {
    "Fills a table with two columns of a file. Column -1 is the line's number, and -2 all of it.":
    "tf.InitializeTableFromTextFile" InitializeTableFromTextFile Text,
    "tf.InitializeTableFromTextFileV2" InitializeTableFromTextFileV2 Resource;
    [(filename: Text) {
        key_index: i64, value_index: i64, vocab_size: i64 = -1, delimiter: Bytes = bytes("\t"), offset: i64 = 0,
    }]
    {
        fn verify(&self) -> Result<()> {
            ensure!(self.delimiter.len() == 1, "needs a 'delimiter' of one byte, but got {}", shown(&self.delimiter));
            ensure!(self.key_index.min(self.value_index) >= WHOLE_LINE, "needs columns from -2 on");
            self.filename.expect_rank("filename", 0)
        }

        fn infer(&self) -> Result<()> {
            Ok(())
        }

        fn run(&self, host: &Host) -> Result<()> {
            let table = table_of(&self.table_handle, host)?;
            if table.is_fixed() {
                return Ok(());
            }
            let file = Vocabulary::read(host, &self.filename, self.vocab_size.try_into().ok())?;
            let column = |index, dtype| file.column(index, dtype, self.delimiter[0], self.offset);
            table.initialize(&column(self.key_index, table.key)?, &column(self.value_index, table.value)?)
        }
    }
}

struct Vocabulary {
    name: String,
    lines: Vec<Vec<u8>>,
}

impl Vocabulary {
    /// Reads all lines, or just `count` of them.
    fn read(host: &Host, path: &Operand, count: Option<usize>) -> Result<Vocabulary> {
        let path = path.string("filename")?;
        let (name, text) =
            (String::from_utf8_lossy(path).into_owned(), host.resources.files().read(path)?);
        let mut lines: Vec<Vec<u8>> = Vec::new();
        for line in text.split_inclusive(|&byte| byte == b'\n').take(count.unwrap_or(usize::MAX)) {
            let kept: Vec<u8> =
                line.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect();
            ensure!(
                !kept.is_empty(),
                "needs an entry on line {} of {name}, but it is empty",
                lines.len() + 1
            );
            lines.push(kept);
        }
        let (expected, found) = (count.unwrap_or(lines.len().max(1)), lines.len());
        ensure!(found == expected, "needs {expected} lines in {name}, but it has {found}");
        Ok(Vocabulary { name, lines })
    }

    fn column(&self, index: i64, dtype: DType, delimiter: u8, offset: i64) -> Result<Tensor> {
        let (name, count) = (&self.name, self.lines.len());
        if index == LINE_NUMBER {
            ensure!(dtype == DType::I64, "cannot give the numbers of lines as {dtype}");
            return Ok(Tensor::vector(
                (0..count as i64).map(|line| line.wrapping_add(offset)).collect(),
            ));
        }
        let field = |line: usize| match usize::try_from(index) {
            Ok(index) => {
                self.lines[line].split(|&byte| byte == delimiter).nth(index).ok_or_else(|| {
                    error!(
                        "needs {} columns on line {} of {name}",
                        index.saturating_add(1),
                        line + 1
                    )
                })
            }
            Err(_) => Ok(&self.lines[line][..]),
        };
        if dtype == DType::String {
            let strings = (0..count).map(|line| field(line).map(Vec::from));
            return Ok(Tensor::from_strings(&[count], strings.collect::<Result<_>>()?)?);
        }
        let number = |line: usize| {
            let text = field(line)?;
            numbers::parse(text, dtype).ok_or_else(|| {
                error!("cannot read {} on line {} of {name} as {dtype}", shown(text), line + 1)
            })
        };
        let numbers: Vec<Scalar> = (0..count).map(number).collect::<Result<_>>()?;
        Ok(Tensor::from_fn(dtype, &[count], |line| numbers[line])?)
    }
}

host_op! {
    /// For some lines of a new vocabulary, the same line's number in an old one, or -1.
    Effectful "tf.GenerateVocabRemapping" GenerateVocabRemapping(new_vocab_file: Text, old_vocab_file: Text)
        { new_vocab_offset: usize, num_new_vocab: usize, old_vocab_size: i64 = -1 } -> remapping, num_present
}

impl HostRules for GenerateVocabRemapping {
    fn infer(&self) -> Result<[Type; 2]> {
        Ok([Type::ranked(&[self.num_new_vocab], DType::I64), Type::ranked(&[], DType::I32)])
    }

    fn run(&self, host: &Host) -> Result<[Tensor; 2]> {
        let end = self.new_vocab_offset.saturating_add(self.num_new_vocab);
        let new = Vocabulary::read(host, &self.new_vocab_file, Some(end))?;
        let old =
            Vocabulary::read(host, &self.old_vocab_file, self.old_vocab_size.try_into().ok())?;
        let numbers: FxHashMap<&Vec<u8>, i64> = old.lines.iter().zip(0..).collect();
        ensure!(numbers.len() == old.lines.len(), "finds a line twice in {}", old.name);
        let remapping: Vec<i64> = new.lines[self.new_vocab_offset..]
            .iter()
            .map(|line| numbers.get(line).copied().unwrap_or(-1))
            .collect();
        let present = remapping.iter().filter(|&&number| number >= 0).count();
        Ok([Tensor::vector(remapping), Tensor::scalar(present as i32)])
    }
}
