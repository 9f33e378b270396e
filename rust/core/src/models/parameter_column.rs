//! A parameter of a prior that comes from a column, with one value for each group.

use std::borrow::Cow;
use std::ops::Range;

use crate::columns::{Column, Domain, Nullable};
use crate::{Error, Result};

/// The least and greatest value of a parameter in each group, which must agree.
pub struct ParameterColumn<'a> {
    /// The parameter's own name.
    pub name: &'a str,
    /// What errors call it.
    pub label: &'a str,
    /// One row for each group.
    pub least: Column<'a>,
    /// Likewise.
    pub greatest: Column<'a>,
}

impl<'a> ParameterColumn<'a> {
    /// Its value in each of `groups`, checked against `domain`.
    pub fn read(&self, groups: Range<usize>, domain: Domain) -> Result<Cow<'a, [Nullable]>> {
        self.agreed(self.least.read(groups.clone()), &self.greatest.read(groups), domain)
    }

    /// The same for groups whose least `values` and `greatest` ones are given.
    pub(super) fn agreed<'b>(
        &self,
        mut values: Cow<'b, [Nullable]>,
        greatest: &[Nullable],
        domain: Domain,
    ) -> Result<Cow<'b, [Nullable]>> {
        let greatest = Nullable::unchecked(greatest);
        if Nullable::unchecked(&values).iter().zip(greatest).any(|(least, most)| least < most) {
            for (value, &greatest) in values.to_mut().iter_mut().zip(greatest) {
                if let Some(least) = value.get() {
                    *value = self.common_value(least, greatest)?.into();
                }
            }
        }
        domain.check(self.label, Nullable::unchecked(&values))?;
        Ok(values)
    }

    /// One row with a sigma of zero or infinity decides for its group, as it does in `lmb`.
    fn common_value(&self, least: f64, greatest: f64) -> Result<f64> {
        let is_sigma = self.name == "sigma";
        if is_sigma && least >= 0.0 && greatest == f64::INFINITY {
            return Ok(greatest);
        }
        if least < greatest && !(is_sigma && least == 0.0) {
            let requirement = format!(
                "constant within each group, or an aggregate such as .first(), but it varies: \
                 beside {least:?}"
            );
            return Err(Error::value(self.label, requirement, greatest));
        }
        Ok(least)
    }
}
