// A coroutine that is resumed through its promise, and one whose exception reaches the loop that resumes it.
#include <coroutine>
#include <cstdio>

struct generator {
  struct promise_type {
    int value = 0;
    generator get_return_object() { return {this}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int next) {
      value = next;
      return {};
    }
    void return_void() {}
    void unhandled_exception() { throw; }
  };
  promise_type *promise;
};
using handle = std::coroutine_handle<generator::promise_type>;

static generator squares(int last) {
  for (int i = 1; i <= last; i++) co_yield i * i;
  throw last;
}

__attribute__((noinline)) static int total(generator::promise_type &__restrict promise, int n) {
  int sum = 0;
  try {
    for (int i = 0; i < n; i++) {
      handle::from_promise(promise).resume();
      sum += promise.value;
    }
  } catch (int last) {
    sum = -sum - last;
  }
  handle::from_promise(promise).destroy();
  return sum;
}

int main() { std::printf("%d %d\n", total(*squares(9).promise, 4), total(*squares(3).promise, 5)); }
