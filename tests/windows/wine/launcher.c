/* Hands its own path and its command line, as it came, to stand_ins.py. */
#include <stdio.h>
#include <windows.h>

int main(void) {
  static wchar_t own[MAX_PATH], line[32768];
  wchar_t *rest = GetCommandLineW();
  STARTUPINFOW start = {sizeof start};
  PROCESS_INFORMATION process;
  DWORD code;

  for (int quoted = 0; *rest && (quoted || *rest != L' '); rest++) quoted ^= *rest == L'"';
  GetModuleFileNameW(NULL, own, MAX_PATH);
  _snwprintf(line, 32767, L"C:\\tools\\python.exe -I -S -X utf8 C:\\stand_ins.py \"%ls\"%ls", own, rest);
  if (!CreateProcessW(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &start, &process)) return 127;
  WaitForSingleObject(process.hProcess, INFINITE);
  GetExitCodeProcess(process.hProcess, &code);
  return code;
}
