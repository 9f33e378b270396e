//! Structs of named numbers, which can be read from columns and written to them.

use crate::columns::Domain;

/// One named number of a prior, a likelihood or a posterior.
#[derive(Debug, Clone, Copy)]
pub struct Parameter {
    /// What users call it.
    pub name: &'static str,
    /// The values that it may take.
    pub domain: Domain,
}

/// A struct whose fields are all [`Parameter`]s. The `parameters!` macro implements it.
pub trait Parameters: Copy {
    /// The fields, in order.
    const ALL: &'static [Parameter];

    /// Takes each field from its place in [`Self::ALL`].
    fn from_fn(value: impl Fn(usize) -> f64) -> Self;

    /// The field at a place in [`Self::ALL`], or zero past its end.
    fn get(self, place: usize) -> f64;
}

/// Implements [`Parameters`] for a struct, given each field's [`Domain`].
macro_rules! parameters {
    ($type:ident { $($field:ident: $domain:ident),* $(,)? }) => {
        impl $crate::dist::Parameters for $type {
            const ALL: &'static [$crate::dist::Parameter] = &[$($crate::dist::Parameter {
                name: stringify!($field),
                domain: $crate::columns::Domain::$domain,
            }),*];

            #[inline(always)]
            fn from_fn(value: impl Fn(usize) -> f64) -> Self {
                let [$($field),*] = std::array::from_fn(value);
                Self { $($field),* }
            }

            #[inline(always)]
            fn get(self, place: usize) -> f64 {
                let values: &[f64] = &[$(self.$field),*];
                values.get(place).copied().unwrap_or_default()
            }
        }
    };
}
pub(crate) use parameters;
