//! Results as named columns of floats, filled in parallel.

use super::Nullable;
use super::sink::{Cursor, Sink};
use crate::Result;
use crate::runtime::{memory, parallel, simd};

/// Values with an Arrow validity bitmap, which is absent if they are all present.
pub struct Arrow<T> {
    /// What a null holds is arbitrary.
    pub values: Vec<T>,
    /// A set bit marks a value that is present; the first is the least significant.
    pub validity: Option<Vec<u8>>,
}

/// One column of a result.
pub struct OutputColumn {
    /// What users call it.
    pub name: &'static str,
    values: Vec<Nullable>,
    /// Noted while the values were in cache, to spare most columns a search for nulls.
    is_finite: bool,
}

impl OutputColumn {
    /// A column of values that have been computed already.
    pub fn new(name: &'static str, values: Vec<Nullable>) -> Self {
        Self { name, values, is_finite: false }
    }

    /// Its values, from top to bottom.
    pub fn values(&self) -> &[Nullable] {
        &self.values
    }

    /// The values alone, for a caller that knows which are null.
    pub fn into_values(self) -> Vec<f64> {
        bytemuck::cast_vec(self.values)
    }

    /// The values for an array, which has no nulls: each becomes an ordinary NaN.
    pub fn into_floats(mut self) -> Vec<f64> {
        if !self.is_finite {
            self.values.iter_mut().for_each(|value| *value = value.or_nan().into());
        }
        self.into_values()
    }

    /// The values as Arrow stores floats.
    pub fn into_arrow(self) -> Arrow<f64> {
        let validity = self.bitmap(|value| !value.is_null());
        Arrow { values: self.into_values(), validity }
    }

    /// The values as whole numbers of observations: rounded, and null where they are not finite.
    pub fn into_counts(self) -> Result<Arrow<i64>> {
        let validity = self.bitmap(Nullable::is_finite);
        let mut values: Vec<i64> = bytemuck::cast_vec(self.values);
        parallel::map(values.chunks_mut(parallel::grain(1)).collect(), |own| {
            own.iter_mut().for_each(|bits| *bits = (f64::from_bits(*bits as u64) + 0.5) as i64);
            Ok(())
        })?;
        Ok(Arrow { values, validity })
    }

    fn bitmap(&self, is_present: impl Fn(Nullable) -> bool) -> Option<Vec<u8>> {
        if self.is_finite {
            return None;
        }
        let mut bytes = vec![0; 8 * self.values.len().div_ceil(64)];
        let present = simd::dispatch(
            #[inline(always)]
            || {
                let mut present = 0;
                for (out, values) in bytes.as_chunks_mut().0.iter_mut().zip(self.values.chunks(64))
                {
                    let word = simd::mask(values, &is_present);
                    present += word.count_ones() as usize;
                    *out = word.to_le_bytes();
                }
                present
            },
        );
        (present < self.values.len()).then_some(bytes)
    }
}

/// Columns of one length.
pub struct Table {
    /// In the order that users see.
    pub columns: Vec<OutputColumn>,
}

impl Table {
    /// Builds the columns with these `names`. Each task comes with the number of rows it writes.
    pub fn build<T: Send>(
        names: &[&'static str],
        tasks: Vec<(T, usize)>,
        fill: impl Fn(T, &mut Sink) -> Result<()> + Sync,
    ) -> Result<Self> {
        let height = tasks.iter().map(|(_, rows)| rows).sum();
        memory::require(height, names.len(), || format!("a result of {height} rows"))?;
        let mut columns: Vec<_> = names.iter().map(|_| Vec::with_capacity(height)).collect();
        let mut unwritten: Vec<_> = columns.iter_mut().map(Vec::spare_capacity_mut).collect();
        let with_cursors = |(task, rows)| {
            let cursors = unwritten.iter_mut().map(|column| Cursor {
                rest: column.split_off_mut(..rows).expect("the tasks' rows add up"),
                is_finite: true,
            });
            (task, cursors.collect())
        };
        let tasks = tasks.into_iter().map(with_cursors).collect();
        let are_finite = parallel::map(tasks, |(task, cursors)| {
            let mut sink = Sink::new(cursors);
            fill(task, &mut sink)?;
            let cursors = sink.finish();
            assert!(cursors.iter().all(|own| own.rest.is_empty()), "a task writes all its rows");
            Ok(cursors.iter().map(|own| own.is_finite).collect::<Vec<_>>())
        })?;
        let finish = |(index, mut values): (usize, Vec<Nullable>)| {
            // SAFETY: the tasks' rows make up `height`, and every cursor has written all of its own.
            unsafe { values.set_len(height) };
            let is_finite = are_finite.iter().all(|task| task[index]);
            OutputColumn { name: names[index], values, is_finite }
        };
        Ok(Self { columns: columns.into_iter().enumerate().map(finish).collect() })
    }

    /// The values of the column called `name`, which must exist.
    pub fn values(&self, name: &str) -> &[Nullable] {
        self.columns.iter().find(|own| own.name == name).expect("the column exists").values()
    }

    /// The column of a table that has just one.
    pub fn into_column(mut self) -> OutputColumn {
        self.columns.remove(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_fill_their_own_rows_in_order() {
        let value = |row: usize| (row % 97 != 3).then_some(row as f64 + 0.4);
        let rows = 100_000;
        let table = Table::build(&["a", "n"], parallel::tasks(rows, 200, 1), |rows, sink| {
            let middle = rows.start + rows.len() / 2;
            (rows.start..middle).for_each(|row| sink.push([value(row), Some(row as f64 + 0.6)]));
            sink.push_all(rows.end - middle, |offset| {
                [value(middle + offset).into(), ((middle + offset) as f64 + 0.6).into()]
            });
            Ok(())
        });
        let mut columns = table.unwrap().columns;
        let counts = columns.pop().unwrap().into_counts().unwrap();
        assert!(counts.validity.is_none() && counts.values.into_iter().eq(1..=rows as i64));
        let Arrow { values, validity } = columns.remove(0).into_arrow();
        let validity = validity.unwrap();
        for row in 0..rows {
            let is_present = validity[row / 8] >> (row % 8) & 1 == 1;
            assert_eq!(is_present.then_some(values[row]), value(row));
        }
    }
}
