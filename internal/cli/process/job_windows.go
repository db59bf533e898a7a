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

// resumeProcess stands in for ResumeThread, since os/exec closes the thread's handle.
var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// startInJob puts a suspended process into a new job and lets it run.
func startInJob(pid uint32) (job, error) {
	handle, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	j := job(handle)
	if err = j.start(pid); err != nil {
		closeHandle(handle)
	}
	return j, err
}

func (j job) start(pid uint32) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.PROCESS_SUSPEND_RESUME, false, pid)
	if err != nil {
		return err
	}
	defer closeHandle(process)
	err = errors.Join(j.limit(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE), windows.AssignProcessToJobObject(windows.Handle(j), process))
	if err != nil {
		return err
	}
	if status, _, _ := resumeProcess.Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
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

func closeHandle(h windows.Handle) { _ = windows.CloseHandle(h) }
