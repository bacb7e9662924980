struct Args {
  gain: f32,
  origin_0: u32,
  origin_1: u32,
  grid_1: i32,
  dst_width: i32,
  dst_slices: i32,
  src_width: i32,
  src_height: i32,
  src_slices: i32,
}

@group(0) @binding(0) var src: texture_2d<f32>;
@group(0) @binding(1) var dst: texture_storage_2d<rgba16float, write>;
@group(0) @binding(2) var<uniform> args: Args;

fn tsl_round_half(x: f32) -> f32 {
  let bits = bitcast<u32>(x);
  let size = bits & 0x7fffffffu;
  let normal = (size + 4095u + ((size >> 13u) & 1u)) & 0xffffe000u;
  let subnormal = bitcast<u32>(round(bitcast<f32>(size) * 16777216.0f) * 5.9604645e-08f);
  let rounded = select(select(normal, 0x7f800000u, normal > 0x477fe000u), subnormal, size < 0x38800000u);
  return select(bitcast<f32>(rounded | (bits & 0x80000000u)), x, size > 0x7f800000u);
}

fn tsl_round_half_x4(x: vec4f) -> vec4f {
  return vec4f(tsl_round_half(x.x), tsl_round_half(x.y), tsl_round_half(x.z), tsl_round_half(x.w));
}

fn dst_write(value: vec4f, x: i32, y: i32, s: i32) {
  textureStore(dst, vec2i(x, y * args.dst_slices + s), tsl_round_half_x4(value));
}

fn src_read(x: i32, y: i32, s: i32, zero: u32) -> vec4f {
  if (u32(x) >= u32(args.src_width) || u32(y) >= u32(args.src_height) || u32(s) >= u32(args.src_slices)) {
    return vec4f(0.0f);
  }
  return textureLoad(src, vec2i(x, y * args.src_slices + s) ^ vec2i(vec2u(zero)), 0);
}

@compute @workgroup_size(16, 16, 1)
fn brighten_kernel(@builtin(global_invocation_id) global_id: vec3u, @builtin(workgroup_id) group_id: vec3u) {
  let zero = group_id.x >> 30u;
  let x_coord = i32(global_id.x + args.origin_0);
  let thread_1 = i32(global_id.y + args.origin_1);
  if (x_coord >= args.dst_width || thread_1 >= args.grid_1) {
    return;
  }
  var y_quotient = thread_1;
  if (args.dst_slices != 1i) {
    y_quotient = i32(u32(thread_1) / u32(args.dst_slices));
  }
  let y_coord = y_quotient;
  let s_coord = thread_1 - y_coord * args.dst_slices;
  let v = src_read(x_coord, y_coord, s_coord, zero);
  dst_write(v * args.gain, x_coord, y_coord, s_coord);
}
