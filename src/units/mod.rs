//! Quantities with their units. Constructors reject nonsense once, so that no other code has to.

mod instances;
mod rate;
mod share;
pub mod span;
mod time;
mod weight;

pub use instances::Instances;
pub use rate::Rate;
pub use share::Share;
pub use time::{Time, parse_zone};
pub use weight::Weight;

/// Lets a type that implements `FromStr` be read from a string in a config or a request.
macro_rules! deserialize_from_str {
    ($name:ty) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use deserialize_from_str;
