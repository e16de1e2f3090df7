package intake

import "errors"

// InputError says why a file cannot be used, and what the user can do about it. It becomes the command's error if no
// other file can be used either. Otherwise the report lists the file among what could not be checked.
type InputError struct {
	// Name is the file.
	Name string
	// Problem is a clause about the file, such as "it is empty".
	Problem string
	// Advice is a whole sentence, such as "Check the command that wrote it." It may be empty.
	Advice string
	// Unrecognised is true if the file is no kind of input at all. In a folder or an archive, such a file is skipped.
	Unrecognised bool
}

// CannotUse returns an [InputError].
func CannotUse(name, problem, advice string) error {
	return &InputError{Name: name, Problem: problem, Advice: advice}
}

func (e *InputError) Error() string {
	message := "cannot use " + e.Name + ": " + e.Problem
	if e.Advice != "" {
		message += ". " + e.Advice
	}
	return message
}

// ProblemOf returns what is wrong, without the file's name and the advice if the error is an [InputError].
func ProblemOf(err error) string {
	if inputError, ok := errors.AsType[*InputError](err); ok {
		return inputError.Problem
	}
	return err.Error()
}
