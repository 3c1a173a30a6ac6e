// Made by scripts/python-layouts from CPython's headers. Do not edit.
PYTHON_LAYOUT(
  .minor = 9,
  .main_interpreter = 40,
  .finalizing = 16,
  .gil = 352,
  .gil_holder = 8,
  .gil_locked = 16,
  .gil_size = 208,
  .first_thread = 8,
  .collecting = 816,
  .next_thread = 8,
  .thread_id = 176,
  .current_frame = 24,
  .previous_frame = 24,
  .code = 32,
  .instruction = 104,
  .name = 112,
  .filename = 104,
  .line_table = 120,
  .first_line = 40,
  .text_state = 32,
  .ascii_data = 48,
  .wide_data = 72,
  .bytes_data = 32,
)
PYTHON_LAYOUT(
  .minor = 10,
  .main_interpreter = 40,
  .finalizing = 16,
  .gil = 352,
  .gil_holder = 8,
  .gil_locked = 16,
  .gil_size = 208,
  .first_thread = 8,
  .collecting = 816,
  .next_thread = 8,
  .thread_id = 176,
  .current_frame = 24,
  .c_frame = 48,
  .previous_c_frame = 8,
  .previous_frame = 24,
  .code = 32,
  .instruction = 96,
  .name = 112,
  .filename = 104,
  .line_table = 120,
  .first_line = 40,
  .text_state = 32,
  .ascii_data = 48,
  .wide_data = 72,
  .bytes_data = 32,
)
PYTHON_LAYOUT(
  .minor = 11,
  .main_interpreter = 48,
  .finalizing = 24,
  .gil = 360,
  .gil_holder = 8,
  .gil_locked = 16,
  .gil_size = 208,
  .first_thread = 16,
  .collecting = 848,
  .next_thread = 8,
  .thread_id = 152,
  .current_frame = 8,
  .c_frame = 56,
  .previous_c_frame = 16,
  .previous_frame = 48,
  .code = 32,
  .instruction = 56,
  .entry = 68,
  .name = 128,
  .filename = 112,
  .line_table = 136,
  .first_line = 72,
  .bytecode = 184,
  .text_state = 32,
  .ascii_data = 48,
  .wide_data = 72,
  .bytes_data = 32,
)
PYTHON_LAYOUT(
  .minor = 12,
  .main_interpreter = 48,
  .finalizing = 24,
  .gil = 384,
  .gil_holder = 8,
  .gil_locked = 16,
  .gil_size = 208,
  .first_thread = 72,
  .collecting = 312,
  .next_thread = 8,
  .thread_id = 136,
  .current_frame = 0,
  .c_frame = 56,
  .previous_c_frame = 8,
  .previous_frame = 8,
  .code = 0,
  .instruction = 56,
  .entry = 70,
  .name = 128,
  .filename = 112,
  .line_table = 136,
  .first_line = 68,
  .bytecode = 192,
  .text_state = 32,
  .ascii_data = 40,
  .wide_data = 56,
  .bytes_data = 32,
)
PYTHON_LAYOUT(
  .minor = 13,
  .main_interpreter = 640,
  .finalizing = 608,
  .gil = 16,
  .gil_holder = 8,
  .gil_locked = 16,
  .gil_size = 208,
  .first_thread = 7344,
  .collecting = 7600,
  .next_thread = 8,
  .thread_id = 152,
  .current_frame = 72,
  .previous_frame = 8,
  .code = 0,
  .instruction = 56,
  .entry = 70,
  .name = 128,
  .filename = 112,
  .line_table = 136,
  .first_line = 68,
  .bytecode = 200,
  .text_state = 32,
  .ascii_data = 40,
  .wide_data = 56,
  .bytes_data = 32,
)
PYTHON_DEBUG_OFFSET(13, finalizing, 32, 0)
PYTHON_DEBUG_OFFSET(13, gil, 112, 0)
PYTHON_DEBUG_OFFSET(13, first_thread, 72, 0)
PYTHON_DEBUG_OFFSET(13, collecting, 80, 576)
PYTHON_DEBUG_OFFSET(13, next_thread, 168, 0)
PYTHON_DEBUG_OFFSET(13, thread_id, 192, 0)
PYTHON_DEBUG_OFFSET(13, current_frame, 184, 0)
PYTHON_DEBUG_OFFSET(13, previous_frame, 232, 0)
PYTHON_DEBUG_OFFSET(13, code, 240, 0)
PYTHON_DEBUG_OFFSET(13, instruction, 248, 0)
PYTHON_DEBUG_OFFSET(13, entry, 264, 0)
PYTHON_DEBUG_OFFSET(13, name, 296, 0)
PYTHON_DEBUG_OFFSET(13, filename, 280, 0)
PYTHON_DEBUG_OFFSET(13, line_table, 304, 0)
PYTHON_DEBUG_OFFSET(13, first_line, 312, 0)
PYTHON_DEBUG_OFFSET(13, bytecode, 344, 0)
PYTHON_DEBUG_OFFSET(13, text_state, 544, 0)
PYTHON_DEBUG_OFFSET(13, ascii_data, 560, 0)
PYTHON_DEBUG_OFFSET(13, bytes_data, 528, 0)
PYTHON_LAYOUT(
  .minor = 14,
  .main_interpreter = 816,
  .finalizing = 784,
  .gil = 16,
  .gil_holder = 8,
  .gil_locked = 16,
  .gil_size = 208,
  .first_thread = 7344,
  .collecting = 7600,
  .next_thread = 8,
  .thread_id = 152,
  .current_frame = 72,
  .previous_frame = 8,
  .code = 0,
  .instruction = 56,
  .entry = 74,
  .name = 128,
  .filename = 112,
  .line_table = 136,
  .first_line = 68,
  .bytecode = 208,
  .text_state = 32,
  .ascii_data = 40,
  .wide_data = 56,
  .bytes_data = 32,
)
PYTHON_DEBUG_OFFSET(14, finalizing, 32, 0)
PYTHON_DEBUG_OFFSET(14, gil, 120, 0)
PYTHON_DEBUG_OFFSET(14, first_thread, 72, 0)
PYTHON_DEBUG_OFFSET(14, collecting, 88, 656)
PYTHON_DEBUG_OFFSET(14, next_thread, 192, 0)
PYTHON_DEBUG_OFFSET(14, thread_id, 216, 0)
PYTHON_DEBUG_OFFSET(14, current_frame, 208, 0)
PYTHON_DEBUG_OFFSET(14, previous_frame, 256, 0)
PYTHON_DEBUG_OFFSET(14, code, 264, 0)
PYTHON_DEBUG_OFFSET(14, instruction, 272, 0)
PYTHON_DEBUG_OFFSET(14, entry, 288, 0)
PYTHON_DEBUG_OFFSET(14, name, 336, 0)
PYTHON_DEBUG_OFFSET(14, filename, 320, 0)
PYTHON_DEBUG_OFFSET(14, line_table, 344, 0)
PYTHON_DEBUG_OFFSET(14, first_line, 352, 0)
PYTHON_DEBUG_OFFSET(14, bytecode, 384, 0)
PYTHON_DEBUG_OFFSET(14, text_state, 624, 0)
PYTHON_DEBUG_OFFSET(14, ascii_data, 640, 0)
PYTHON_DEBUG_OFFSET(14, bytes_data, 608, 0)
