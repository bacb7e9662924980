#version 430 core

layout(local_size_x = 16, local_size_y = 16, local_size_z = 1) in;

layout(std140, binding = 0) uniform Args {
  float gain;
  uint origin_0;
  uint origin_1;
  int grid_1;
  int dst_width;
  int dst_slices;
  int src_width;
  int src_height;
  int src_slices;
} args;

layout(binding = 0) uniform sampler2D src;
layout(rgba16f, binding = 0) writeonly uniform image2D dst;

float tsl_round_half(float x) {
  uint bits = floatBitsToUint(x);
  uint size = bits & 0x7fffffffu;
  uint normal = (size + 4095u + ((size >> 13u) & 1u)) & 0xffffe000u;
  uint subnormal = floatBitsToUint(roundEven(uintBitsToFloat(size) * 16777216.0) * 5.9604645e-08);
  uint rounded = size < 0x38800000u ? subnormal : normal > 0x477fe000u ? 0x7f800000u : normal;
  return size > 0x7f800000u ? x : uintBitsToFloat(rounded | (bits & 0x80000000u));
}

vec4 tsl_round_half_x4(vec4 x) {
  return vec4(tsl_round_half(x.x), tsl_round_half(x.y), tsl_round_half(x.z), tsl_round_half(x.w));
}

void dst_write(vec4 value, int x, int y, int s) {
  imageStore(dst, ivec2(x, y * args.dst_slices + s), tsl_round_half_x4(value));
}

vec4 src_read(int x, int y, int s, uint zero) {
  if (uint(x) >= uint(args.src_width) || uint(y) >= uint(args.src_height) || uint(s) >= uint(args.src_slices)) {
    return vec4(0.0);
  }
  return texelFetch(src, ivec2(x, y * args.src_slices + s) ^ ivec2(uvec2(zero)), 0);
}

void main() {
  uint zero = gl_WorkGroupID.x >> 30u;
  int x_coord = int(gl_GlobalInvocationID.x + args.origin_0);
  int thread_1 = int(gl_GlobalInvocationID.y + args.origin_1);
  if (x_coord >= args.dst_width || thread_1 >= args.grid_1) {
    return;
  }
  int y_quotient = thread_1;
  if (args.dst_slices != 1) {
    y_quotient = int(uint(thread_1) / uint(args.dst_slices));
  }
  int y_coord = y_quotient;
  int s_coord = thread_1 - y_coord * args.dst_slices;
  vec4 v = src_read(x_coord, y_coord, s_coord, zero);
  dst_write(v * args.gain, x_coord, y_coord, s_coord);
}
