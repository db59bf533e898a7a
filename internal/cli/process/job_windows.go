package process

import (
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/sys/windows"
)

// killedCode is what a Unix shell reports after SIGKILL.
const killedCode = 137

// A job is a job object. Windows kills its processes when its handle closes,
// as it does when this process dies.
type job windows.Handle

// startInJob puts a suspended process into a new job and lets it run.
func startInJob(pid uint32) (job, error) {
	handle, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	j := job(handle)
	if err = errors.Join(j.limit(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE), j.add(pid)); err == nil {
		err = resume(pid)
	}
	if err != nil {
		closeHandle(handle)
	}
	return j, err
}

func (j job) add(pid uint32) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, pid)
	if err != nil {
		return err
	}
	defer closeHandle(process)
	return windows.AssignProcessToJobObject(windows.Handle(j), process)
}

func (j job) limit(flags uint32) error {
	info := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	info.BasicLimitInformation.LimitFlags = flags
	var pinner runtime.Pinner // The call takes an address as a plain number.
	pinner.Pin(info)
	defer pinner.Unpin()
	_, err := windows.SetInformationJobObject(windows.Handle(j), windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(info)), uint32(unsafe.Sizeof(*info)))
	return err
}

func (j job) kill() { _ = windows.TerminateJobObject(windows.Handle(j), killedCode) }

func (j job) empty() bool {
	info := new(struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_      [4]int64
		_      [2]uint32
		active uint32
		_      uint32
	})
	var pinner runtime.Pinner
	pinner.Pin(info)
	defer pinner.Unpin()
	err := windows.QueryInformationJobObject(windows.Handle(j), windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(info)), uint32(unsafe.Sizeof(*info)), nil)
	return err != nil || info.active == 0
}

// release closes the job and lets what is left in it live.
func (j job) release() {
	_ = j.limit(0)
	closeHandle(windows.Handle(j))
}

// resume must search for the process's thread, since os/exec closes its handle.
func resume(pid uint32) error {
	threads, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return err
	}
	defer closeHandle(threads)
	entry := windows.ThreadEntry32{Size: uint32(unsafe.Sizeof(windows.ThreadEntry32{}))}
	err = windows.Thread32First(threads, &entry)
	for err == nil && entry.OwnerProcessID != pid {
		err = windows.Thread32Next(threads, &entry)
	}
	if err != nil {
		return err
	}
	thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, entry.ThreadID)
	if err != nil {
		return err
	}
	defer closeHandle(thread)
	_, err = windows.ResumeThread(thread)
	return err
}

func closeHandle(h windows.Handle) { _ = windows.CloseHandle(h) }
