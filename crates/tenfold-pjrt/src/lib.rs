//! A back end that runs on PJRT plugins.
