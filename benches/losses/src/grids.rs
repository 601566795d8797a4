//! Nests over the containers that people write for themselves.

use std::ops::{Index, IndexMut};

#[derive(Clone)]
pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    pub data: Vec<f64>,
}

impl Index<(usize, usize)> for Matrix {
    type Output = f64;

    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        assert!(i < self.rows && j < self.columns);
        &self.data[i * self.columns + j]
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut f64 {
        assert!(i < self.rows && j < self.columns);
        &mut self.data[i * self.columns + j]
    }
}

#[derive(Clone)]
pub struct Image {
    pub width: u32,
    pub height: u32,
    pub data: Vec<u8>,
}

impl Image {
    fn get(&self, x: u32, y: u32) -> u8 {
        self.data[(y * self.width + x) as usize]
    }

    fn set(&mut self, x: u32, y: u32, value: u8) {
        self.data[(y * self.width + x) as usize] = value;
    }
}

crate::loops! {
    fn matrix_product(matrix: &mut Matrix, other_matrix: &Matrix) {
        let m = other_matrix;
        for i in 0..m.rows { for j in 0..m.columns { for k in 0..m.rows { matrix[(i, j)] += m[(i, k)] * m[(k, j)]; } } }
    }
    fn matrix_product_summed(matrix: &mut Matrix, other_matrix: &Matrix) {
        let m = other_matrix;
        for i in 0..m.rows { for j in 0..m.columns { matrix[(i, j)] = (0..m.rows).map(|k| m[(i, k)] * m[(k, j)]).sum(); } }
    }
    fn matrix_add(matrix: &mut Matrix, other_matrix: &Matrix) {
        for i in 0..matrix.rows { for j in 0..matrix.columns { matrix[(i, j)] += other_matrix[(i, j)]; } }
    }
    fn matrix_transpose(matrix: &mut Matrix, other_matrix: &Matrix) {
        for i in 0..matrix.rows { for j in 0..matrix.columns { matrix[(i, j)] = other_matrix[(j, i)]; } }
    }
    fn matrix_triangle(matrix: &mut Matrix, other_matrix: &Matrix) {
        let m = other_matrix;
        for i in 0..m.rows { for j in 0..=i { for k in 0..m.columns { matrix[(i, j)] += m[(i, k)] * m[(j, k)]; } } }
    }
    fn matrix_corner(matrix: &mut Matrix, other_matrix: &Matrix, two: &usize) {
        let (m, side) = (other_matrix, *two + 1);
        for i in 0..side { for j in 0..side { for k in 0..side { matrix[(i, j)] += m[(i, k)] * m[(k, j)]; } } }
    }
    fn rows_product(rows: &mut [Vec<f64>], other_rows: &[Vec<f64>]) {
        let (m, n) = (other_rows, rows.len());
        for i in 0..n { for j in 0..n { for k in 0..n { rows[i][j] += m[i][k] * m[k][j]; } } }
    }
    fn rows_add(rows: &mut [Vec<f64>], other_rows: &[Vec<f64>]) {
        for i in 0..rows.len() { for j in 0..rows[i].len() { rows[i][j] += other_rows[i][j]; } }
    }
    fn rows_stencil(rows: &mut [Vec<f64>], other_rows: &[Vec<f64>]) {
        let (m, n) = (other_rows, rows.len());
        for i in 1..n - 1 { for j in 1..n - 1 { rows[i][j] = m[i - 1][j] + m[i + 1][j] + m[i][j - 1] + m[i][j + 1]; } }
    }
    fn rows_table(rows: &mut [Vec<f64>], bytes: &[u8]) {
        let n = rows.len() - 1;
        for i in 1..=n { for j in 1..=n {
            let same = f64::from(u8::from(bytes[i - 1] % 4 == bytes[j + 99] % 4));
            rows[i][j] = (rows[i - 1][j - 1] + same).max(rows[i - 1][j]).max(rows[i][j - 1]);
        } }
    }
    fn rows_by_column(rows: &mut [Vec<f64>]) {
        for j in 0..rows[0].len() { for i in 1..rows.len() { rows[i][j] += rows[i - 1][j]; } }
    }
    fn rows_iterated(rows: &mut [Vec<f64>], x: &[f32]) {
        for row in rows { for j in 0..row.len() { row[j] *= f64::from(x[j]); } }
    }
    fn image_invert(image: &mut Image) {
        for y in 0..image.height { for x in 0..image.width { image.set(x, y, 255 - image.get(x, y)); } }
    }
    fn image_by_column(image: &mut Image, other_image: &Image) {
        for x in 0..image.width { for y in 0..image.height { image.set(x, y, other_image.get(x, y) / 2); } }
    }
    fn image_blur(image: &mut Image, other_image: &Image) {
        for y in 1..image.height - 1 { for x in 1..image.width - 1 {
            let mut sum = 0;
            for row in y - 1..=y + 1 { for column in x - 1..=x + 1 { sum += u32::from(other_image.get(column, row)); } }
            image.set(x, y, (sum / 9) as u8);
        } }
    }
    fn image_blur_clamped(image: &mut Image, other_image: &Image) {
        let (width, height) = (image.width as i32, image.height as i32);
        for y in 0..height { for x in 0..width {
            let mut sum = 0;
            for dy in -1..=1 { for dx in -1..=1 {
                let (column, row) = ((x + dx).clamp(0, width - 1), (y + dy).clamp(0, height - 1));
                sum += u32::from(other_image.get(column as u32, row as u32));
            } }
            image.set(x as u32, y as u32, (sum / 9) as u8);
        } }
    }
}
