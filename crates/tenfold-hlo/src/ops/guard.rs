//! The op that turns a wrong value, such as an index out of range, into an error.

use tenfold_ir::{Builder, Error, Name, Result, Tensor, Types, Values, ensure, family};

use crate::interpreter::{Data, Known, Run};
use crate::rules::{Rules, Style, op};

family![Check];

op! {
    /// Fails if any element of `condition` is false. Each `{}` in `message` shows the next of
    /// `values`: its element at the failing position if it has the condition's shape, or else
    /// all of it.
    Effectful "tenfold.check" Check(condition: Bool, values: [Tensor]) { message: Name }
}

impl Rules for Check {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let (places, given) = (self.message.matches("{}").count(), self.values.len());
        ensure!(
            given == 0 || places == given,
            "has {places} places in its message, but {given} values"
        );
        Ok(Types::new())
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let condition = self.condition.data()?;
        let Some(position) = condition.as_slice::<bool>()?.iter().position(|&holds| !holds) else {
            return Ok(Data::new());
        };
        let show = |value: Tensor| match value.shape() == condition.shape() {
            true => value.take(&[], |_| position).map(|element| element.to_string()),
            false => Ok(value.to_string()),
        };
        let values = self.values.data()?;
        let mut pieces = self.message.splitn(values.len() + 1, "{}");
        let mut message = pieces.next().unwrap_or_default().to_owned();
        for (value, piece) in values.into_iter().zip(pieces) {
            message = message + &show(value)? + piece;
        }
        Err(Error::new(message))
    }

    fn simplify(&self, _: &Builder) -> Option<Values> {
        let stored = self.condition.constant.as_ref()?.stored();
        stored.as_slice::<bool>().ok()?.iter().all(|&holds| holds).then(Values::new)
    }
}
