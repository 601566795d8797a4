//! A list for each node, all in one allocation.

#[derive(Clone, Debug)]
pub(crate) struct Table<T> {
    /// Row `i` is `items[starts[i]..starts[i + 1]]`.
    starts: Vec<usize>,
    items: Vec<T>,
}

impl<T: Copy> Table<T> {
    /// Groups items by their row, and keeps their order within it.
    pub fn new(rows: usize, pairs: impl DoubleEndedIterator<Item = (usize, T)> + Clone) -> Self {
        let mut starts = vec![0; rows + 1];
        let mut items = Vec::new();
        for (row, item) in pairs.clone() {
            starts[row] += 1;
            items.push(item);
        }
        for row in 0..rows {
            starts[row + 1] += starts[row];
        }
        for (row, item) in pairs.rev() {
            starts[row] -= 1;
            items[starts[row]] = item;
        }
        Self { starts, items }
    }

    /// Empty for a row beyond the table.
    pub fn row(&self, row: usize) -> &[T] {
        self.starts.get(row + 1).map_or(&[], |&end| &self.items[self.starts[row]..end])
    }
}
