//! The words for mistakes with graphs.
