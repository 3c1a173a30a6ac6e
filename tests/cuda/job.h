// What the CUDA jobs share. They use only the driver API, so the same programs run on the double and on a GPU.
#pragma once

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <string>

inline void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  printf("CUDA error %d\n", result);
  exit(1);
}

inline CUcontext use_device(int device) {
  CUcontext context = nullptr;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxSetCurrent(context));
  return context;
}

inline CUfunction load_kernel(const std::string& symbol, const std::string& body = "") {
  const std::string ptx =
      ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry " + symbol + "() {\n" + body + "\nret;\n}\n";
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  check(cuModuleLoadData(&module, ptx.c_str()));
  check(cuModuleGetFunction(&kernel, module, symbol.c_str()));
  return kernel;
}

inline CUstream new_stream() {
  CUstream stream = nullptr;
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

inline CUresult launch(CUfunction kernel, CUstream stream) {
  return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr);
}
