//! Normal forms of text.

use tenfold_text::compact::Normalizer;
use tenfold_text::unicode::Form;

use super::vector_of;
use crate::ops::prelude::*;
use crate::ops::strings::{TextOperand, elementwise};

host_op! {
    /// Folds the case of each string, and puts it in the form NFKC.
    Pure "tf.CaseFoldUTF8" CaseFoldUTF8(input: Text) -> output
}

host_op! {
    /// Puts each string in the form NFC, NFD, NFKC or NFKD.
    Pure "tf.NormalizeUTF8" NormalizeUTF8(input: Text) { normalization_form: Name } -> output
}

elementwise! {
    CaseFoldUTF8(input) -> String, |op, _| op.input.map_strings(|string| Ok(Form::Folded.apply(string)));
    NormalizeUTF8(input) -> String, |op, _| {
        let name = &op.normalization_form;
        let form = Form::named(name).ok_or_else(|| error!("knows no normal form '{name}'"))?;
        op.input.map_strings(|string| Ok(form.apply(string)))
    };
}

host_op! {
    /// Normalizes each string as a model says, and may tell where each byte comes from.
    Pure "tf.FastBertNormalize" FastBertNormalize(input_values: Text, fast_bert_normalizer_model: Int)
        { get_offsets: bool = false } -> output_values, output_offsets, output_row_splits
}

impl HostRules for FastBertNormalize {
    fn infer(&self) -> Result<[Type; 3]> {
        let texts = self.input_values.with_dims([self.input_values.shape().element_count()])?;
        Ok([texts, vector_of(DType::I64), vector_of(DType::I64)])
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 3]> {
        let normalizer = Normalizer::open(self.fast_bert_normalizer_model.slice()?)?;
        let (mut offsets, mut splits) = (Vec::new(), vec![0_i64]);
        let texts = self.input_values.map_strings(|text| {
            let normal = normalizer.normalize(text, self.get_offsets.then_some(&mut offsets));
            splits.push(offsets.len() as i64);
            normal
        })?;
        splits.retain(|_| self.get_offsets);
        Ok([texts.reshape(&[texts.len()])?, Tensor::vector(offsets), Tensor::vector(splits)])
    }
}
