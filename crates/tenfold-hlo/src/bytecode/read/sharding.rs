//! Decodes the attributes of Shardy's `sdy` dialect into their text, since nothing here looks
//! inside them.

use tenfold_ir::{Attribute, Result, ensure};

use super::cursor::Cursor;
use super::entries::Entries;

/// Text is copied into each attribute that holds it, so its length needs a limit.
const LONGEST_TEXT: usize = 1 << 20;

impl Entries<'_> {
    /// `None` if the attribute is not one that exporters write.
    pub fn sharding_attribute(
        &mut self,
        code: u64,
        data: &mut Cursor,
    ) -> Result<Option<Attribute>> {
        let text = match code {
            0 => format!("#sdy<manual_axes{{{}}}>", self.parts(data)?),
            1 => format!("#sdy.mesh_axis<{}={}>", self.quoted(data)?, data.signed()?),
            2 => {
                let axes = self.parts(data)?;
                match data.list::<_, Vec<i64>>(Cursor::signed)? {
                    ids if ids.is_empty() => format!("#sdy.mesh<[{axes}]>"),
                    ids => format!("#sdy.mesh<[{axes}], device_ids={ids:?}>"),
                }
            }
            3 => format!("#sdy.sub_axis_info<({}){}>", data.signed()?, data.signed()?),
            4 => match (self.quoted(data)?, self.optional_attribute(data)?) {
                (name, Some(part)) => format!("#sdy.axis_ref<{name}:{}>", nested(&part)),
                (name, None) => format!("#sdy.axis_ref<{name}>"),
            },
            5 => {
                let (axes, is_closed) = (self.parts(data)?, data.byte()? != 0);
                let open = match (is_closed, axes.is_empty()) {
                    (true, _) => "",
                    (false, true) => "?",
                    (false, false) => ", ?",
                };
                match data.flagged()? {
                    (priority, true) => format!("#sdy.dimension<{{{axes}{open}}}p{priority}>"),
                    _ => format!("#sdy.dimension<{{{axes}{open}}}>"),
                }
            }
            6 | 15 => {
                let mesh = self.attribute(data)?.to_string();
                let mesh = mesh.strip_prefix("#sdy.").unwrap_or(&mesh);
                let mut text = format!("#sdy.sharding<{mesh}, [{}]", self.parts(data)?);
                for label in &["replicated", "unreduced"][..if code == 6 { 1 } else { 2 }] {
                    let axes = self.parts(data)?;
                    if !axes.is_empty() {
                        text += &format!(", {label}={{{axes}}}");
                    }
                }
                text + ">"
            }
            7 | 16 => format!("#sdy.sharding_per_value<[{}]>", self.parts(data)?),
            8 => {
                let factors: String = data.list(|data| data.signed().map(factor_name))?;
                format!("#sdy.factors<{factors}>")
            }
            9 => format!("#sdy.mapping<[{}]>", self.parts(data)?),
            10 => self.sharding_rule(data)?,
            11 => format!("#sdy<axis_ref_list{{{}}}>", self.parts(data)?),
            _ => return Ok(None),
        };
        Ok(Some(Attribute::Opaque(text.into())))
    }

    /// How the axes of an op's operands and results correspond, by factors with letters for names.
    fn sharding_rule(&mut self, data: &mut Cursor) -> Result<String> {
        let sizes: Vec<i64> = data.list(Cursor::signed)?;
        let (operands, results) = (self.parts(data)?, self.parts(data)?);
        let mut text = format!("#sdy.op_sharding_rule<({operands})->({results})");
        let sized =
            (0..).zip(&sizes).map(|(factor, size)| format!("{}={size}", factor_name(factor)));
        if !sizes.is_empty() {
            text += &format!(" {{{}}}", Vec::from_iter(sized).join(", "));
        }
        for label in ["reduction", "need_replication", "permutation", "blocked_propagation"] {
            let factors: Vec<String> = data.list(|data| data.signed().map(factor_name))?;
            if !factors.is_empty() {
                text += &format!(" {label}={{{}}}", factors.join(", "));
            }
        }
        Ok(text + if data.byte()? != 0 { ", custom>" } else { ">" })
    }

    fn quoted(&mut self, data: &mut Cursor) -> Result<String> {
        Ok(Attribute::String(self.string(data)?).to_string())
    }

    /// A list of attributes, joined by commas.
    fn parts(&mut self, data: &mut Cursor) -> Result<String> {
        let mut text = String::new();
        for index in 0..data.count()? {
            text += if index > 0 { ", " } else { "" };
            text += &nested(&self.attribute(data)?);
            ensure!(text.len() <= LONGEST_TEXT, "{}", data.corrupt("a sharding is too long"));
        }
        Ok(text)
    }
}

/// `i` to `z`, and then `z_1`, `z_2` and so on.
fn factor_name(index: i64) -> String {
    let letter = usize::try_from(index).ok().and_then(|index| ('i'..='z').nth(index));
    letter.map_or_else(|| format!("z_{}", index.saturating_sub(17)), String::from)
}

/// How an attribute is written inside another: without its name, and mostly without brackets.
fn nested(attribute: &Attribute) -> String {
    let text = attribute.to_string();
    match text.strip_prefix("#sdy.").and_then(|rest| rest.split_once('<')) {
        Some(("sharding", inside)) => format!("<{inside}"),
        Some((_, inside)) => inside.strip_suffix('>').unwrap_or(inside).into(),
        None => text,
    }
}
