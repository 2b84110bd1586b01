//! Writes the numbers and byte strings that a file is made of.

#[derive(Default, Clone, PartialEq, Eq, Hash)]
pub struct Output(pub Vec<u8>);

impl Output {
    /// An attribute or type starts with its code.
    pub fn with_code(code: u64) -> Output {
        let mut output = Output::default();
        output.unsigned(code);
        output
    }

    pub fn byte(&mut self, byte: u8) {
        self.0.push(byte);
    }

    /// The trailing zeros of a number's first byte count the bytes that follow it.
    pub fn unsigned(&mut self, number: u64) {
        let length = (u64::BITS - number.leading_zeros()).div_ceil(7).max(1);
        if length > 8 {
            self.byte(0);
            self.0.extend(number.to_le_bytes());
        } else {
            self.0.extend(&((number << 1 | 1) << (length - 1)).to_le_bytes()[..length as usize]);
        }
    }

    pub fn count(&mut self, count: usize) {
        self.unsigned(count as u64);
    }

    pub fn signed(&mut self, number: i64) {
        self.unsigned((number << 1 ^ number >> 63) as u64);
    }

    pub fn flagged(&mut self, number: usize, flag: bool) {
        self.count(number << 1 | usize::from(flag));
    }

    pub fn double(&mut self, number: f64) {
        self.signed(number.to_bits() as i64);
    }

    pub fn counts(&mut self, counts: &[usize]) {
        self.count(counts.len());
        counts.iter().for_each(|&count| self.count(count));
    }

    pub fn signed_list(&mut self, numbers: impl ExactSizeIterator<Item = i64>) {
        self.count(numbers.len());
        numbers.for_each(|number| self.signed(number));
    }

    pub fn blob(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.0.extend(bytes);
    }

    pub fn section(&mut self, id: u8, contents: &Output) {
        self.byte(id);
        self.blob(&contents.0);
    }
}
