//! Every type of message.
