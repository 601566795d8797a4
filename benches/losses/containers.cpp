// Loops over the standard containers, and over classes that people write around them.
#include "harness.h"
#include <algorithm>
#include <deque>
#include <numeric>
#include <string>
#include <vector>

using std::vector;

struct Matrix {
    size_t rows, columns;
    vector<double> data;
    Matrix(size_t size, const double *from) : rows(size), columns(size), data(from, from + size * size) {}
    double &operator()(size_t i, size_t j) { return data[i * columns + j]; }
    double &at(size_t i, size_t j) { return data.at(i * columns + j); }
};

struct Image {
    int width, height;
    vector<uint8_t> data;
    Image(int size) : width(size), height(size), data(G.bytes, G.bytes + size * size) {}
    uint8_t &operator()(int x, int y) { return data[y * width + x]; }
    void keep() { std::copy(data.begin(), data.end(), G.pixels); }
};

struct Writer {
    uint8_t *next, *end;
    size_t written;
};

using Rows = vector<vector<double>>;

static Rows rows(size_t size, const double *from) {
    Rows all;
    for (size_t i = 0; i < size; i++) all.emplace_back(from + i * size, from + (i + 1) * size);
    return all;
}

// The containers come from outside the loop's function, as they do in a program.
template <class Work, class... Data> [[gnu::noinline]] void apart(Work work, Data &...data) { work(data...); }

#define EACH(i, from, to) for (auto i = decltype(to)(from); i < to; i++)

LOOP(matrix_product) {
    Matrix x(m / 2, e), y(m / 2, f), z(m / 2, f);
    apart([](Matrix &x, Matrix &y, Matrix &z) { EACH(i, 0, x.rows) EACH(j, 0, x.columns) EACH(l, 0, y.columns) x(i, j) += y(i, l) * z(l, j); }, x, y, z);
    std::copy(x.data.begin(), x.data.end(), e);
}
LOOP(matrix_product_checked) {
    Matrix x(m / 2, e), y(m / 2, f), z(m / 2, f);
    apart([](Matrix &x, Matrix &y, Matrix &z) { EACH(i, 0, x.rows) EACH(j, 0, x.columns) EACH(l, 0, y.columns) x.at(i, j) += y.at(i, l) * z.at(l, j); }, x, y, z);
    std::copy(x.data.begin(), x.data.end(), e);
}
LOOP(matrix_add_checked) {
    Matrix x(m, e), y(m, f);
    apart([](Matrix &x, Matrix &y) { EACH(i, 0, x.rows) EACH(j, 0, x.columns) x.at(i, j) += y.at(i, j); }, x, y);
    std::copy(x.data.begin(), x.data.end(), e);
}
LOOP(rows_product) {
    Rows x = rows(m / 2, e), y = rows(m / 2, f), z = y;
    apart([](Rows &x, Rows &y, Rows &z) { size_t n = x.size(); EACH(i, 0, n) EACH(j, 0, n) EACH(l, 0, n) x[i][j] += y[i][l] * z[l][j]; }, x, y, z);
    for (auto &row : x) e = std::copy(row.begin(), row.end(), e);
}
LOOP(rows_total) {
    Rows x = rows(m, e);
    apart([](Rows &x) { EACH(i, 0, x.size()) EACH(j, 0, x[i].size()) G.y[i] += x[i][j]; }, x);
}
LOOP(image_invert) {
    Image x(m);
    apart([](Image &x) { EACH(j, 0, x.height) EACH(i, 0, x.width) x(i, j) = 255 - x(i, j); }, x);
    x.keep();
}
LOOP(image_smooth) {
    Image x(m), y(m);
    apart([](Image &x, Image &y) { EACH(j, 0, x.height) EACH(i, 1, x.width) x(i, j) = (y(i - 1, j) + y(i, j)) / 2; }, x, y);
    x.keep();
}
LOOP(bytes_increment) {
    Image x(m);
    apart([](vector<uint8_t> &x) { EACH(i, 0, x.size()) x[i]++; }, x.data);
    x.keep();
}
LOOP(bytes_upper_case) {
    std::string text(G.bytes, G.bytes + n);
    apart([](std::string &text) { EACH(i, 0, text.size()) text[i] -= text[i] >= 'a' && text[i] <= 'z' ? 32 : 0; }, text);
    std::copy(text.begin(), text.end(), G.pixels);
}
LOOP(bytes_written) {
    Writer writer{G.pixels, G.pixels + n, 0};
    apart([](Writer &to, int &n) { EACH(i, 0, +n) *to.next++ = i * 3, to.written++; }, writer, n);
}
LOOP(vector_at) {
    vector<int> x(at, at + n), y(G.u, G.u + n);
    apart([](vector<int> &x, vector<int> &y) { EACH(i, 0, x.size()) x.at(i) += y.at(i); }, x, y);
    std::copy(x.begin(), x.end(), at);
}
LOOP(vector_push) {
    vector<int> x;
    apart([](vector<int> &x, int &n) { EACH(i, 0, +n) if (G.v[i] > 0) x.push_back(i); }, x, n);
    std::copy(x.begin(), x.end(), at);
}
LOOP(vector_algorithms) {
    vector<int> x(at, at + n);
    std::transform(x.begin(), x.end(), G.u, x.begin(), std::plus<>());
    G.count = std::accumulate(x.begin(), std::find(x.begin(), x.end(), -1), 0) + *std::max_element(x.begin(), x.end());
}
LOOP(vector_sort) { std::sort(G.u, G.u + n / 8); }
LOOP(deque_sum) {
    std::deque<int> x(at, at + n);
    apart([](std::deque<int> &x) { EACH(i, 0, x.size()) G.count += x[i]; }, x);
}
