// The kernels around which the tests' GPU core dumps are built. A comment marks each line that a dump may point at.
#include <cassert>

__device__ __forceinline__ void put(float* place, int index, float value) {
  place[index] = value;  // inlined
}

__device__ __noinline__ float get(const float* place, int index) {
  return place[index];  // called
}

__global__ void scatter(float* out, const int* where) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float value = get(out, i);  // calling
  put(out, where[i], value);
}

namespace demo {
template <class Index>
__global__ void checked(Index* indexes, int size) {
  assert(indexes[threadIdx.x] < size);  // asserting
  indexes[0] = 1;
}
template __global__ void checked<int>(int*, int);
}  // namespace demo

extern "C" __global__ void bad_store(int* place) {
  place[threadIdx.x] = 1;  // storing
}
