//! edgepool
