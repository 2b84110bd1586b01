//! A model server with TensorFlow Serving's protocols.
