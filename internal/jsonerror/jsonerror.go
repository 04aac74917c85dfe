// Package jsonerror words the errors of encoding/json for whoever wrote the JSON.
package jsonerror

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
)

// Plain replaces an error that names Go's types, and returns any other as it is.
func Plain(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	return fmt.Errorf("%s cannot be a JSON %.40s", cmp.Or(wrong.Field, "the whole"), wrong.Value)
}
