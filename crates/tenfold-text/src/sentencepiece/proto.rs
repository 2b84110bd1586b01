//! The parts of a SentencePiece model that tokenizing needs.

use prost::Message;

#[derive(Message)]
pub struct ModelProto {
    #[prost(message, repeated, tag = "1")]
    pub pieces: Vec<Piece>,
    #[prost(message, required, tag = "2")]
    pub training: Training,
    #[prost(message, required, tag = "3")]
    pub normalizer: Normalization,
    #[prost(message, optional, tag = "5")]
    pub denormalizer: Option<Normalization>,
}

#[derive(Message)]
pub struct Piece {
    #[prost(bytes = "vec", tag = "1")]
    pub text: Vec<u8>,
    #[prost(float, tag = "2")]
    pub score: f32,
    #[prost(int32, optional, tag = "3", default = 1)]
    pub kind: Option<i32>,
}

pub const NORMAL: i32 = 1;
pub const UNKNOWN: i32 = 2;
pub const CONTROL: i32 = 3;
pub const USER_DEFINED: i32 = 4;
pub const UNUSED: i32 = 5;
pub const BYTE: i32 = 6;

#[derive(Message)]
pub struct Training {
    #[prost(int32, optional, tag = "3", default = 1)]
    pub method: Option<i32>,
    #[prost(bool, tag = "24")]
    pub spaces_end_words: bool,
    #[prost(bool, tag = "35")]
    pub falls_back_to_bytes: bool,
    #[prost(string, optional, tag = "44", default = " \u{2047} ")]
    pub unknown_text: Option<String>,
    #[prost(string, optional, tag = "46", default = "<s>")]
    pub start_piece: Option<String>,
    #[prost(string, optional, tag = "47", default = "</s>")]
    pub end_piece: Option<String>,
}

pub const UNIGRAM: i32 = 1;
pub const PAIRS: i32 = 2;
pub const WORDS: i32 = 3;
pub const CHARACTERS: i32 = 4;

#[derive(Message)]
pub struct Normalization {
    /// The size of a trie, the trie, and the strings that its values point to.
    #[prost(bytes = "vec", tag = "2")]
    pub rules: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = true)]
    pub adds_space: Option<bool>,
    #[prost(bool, optional, tag = "4", default = true)]
    pub squeezes_spaces: Option<bool>,
    #[prost(bool, optional, tag = "5", default = true)]
    pub escapes_spaces: Option<bool>,
}
