//! The words for mistakes in calls of NVIDIA's libraries.
