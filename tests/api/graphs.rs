//! Graphs, by capture and by hand.
