package config

import (
	"fmt"
	"strings"

	"golang.org/x/sys/windows"
)

// ManagedDir holds the administrator's files. ProgramData would not do: any user can make a folder there.
const ManagedDir = `C:\Program Files\Sluice`

func checkAdministrators(path string) error {
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	owner, _, err := descriptor.Owner()
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	const services = "S-1-5-80-" // such as TrustedInstaller
	if !owner.IsWellKnown(windows.WinBuiltinAdministratorsSid) && !owner.IsWellKnown(windows.WinLocalSystemSid) && !strings.HasPrefix(owner.String(), services) {
		return fmt.Errorf("%s does not belong to Administrators or SYSTEM; change its owner", path)
	}
	return nil
}
