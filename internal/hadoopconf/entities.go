package hadoopconf

import (
	"bytes"
	"fmt"

	"github.com/yarnfs/yarnfs/internal/lazyregexp"
)

var (
	// entityDeclaration matches a general entity: its name, SYSTEM if the text names a file, and the text in quotes.
	entityDeclaration = lazyregexp.New(`<!ENTITY\s+([\w.:-]+)\s+(SYSTEM\s+)?("[^"]*"|'[^']*')\s*>`)
	// entityReference also matches the parts of a document in which a reference is mere text. One that is never
	// closed takes the rest, or the search for its end would be repeated for each reference after it.
	entityReference = lazyregexp.New(`(?s)<!--.*?(?:-->|$)|<!\[CDATA\[.*?(?:]]>|$)|&[\w.:-]+;`)
	xmlDeclaration  = lazyregexp.New(`^<\?xml[^>]*>`)
)

// replaceEntities puts the entities that a DOCTYPE declares in place of the references to them. encoding/xml
// would take their text for characters, whereas an entity commonly holds whole properties.
func (d document) replaceEntities(text []byte) ([]byte, error) {
	if !bytes.Contains(text, []byte("<!ENTITY")) {
		return text, nil
	}
	uncommented := entityReference().ReplaceAllFunc(text, func(match []byte) []byte {
		if match[0] == '&' {
			return match
		}
		return nil
	})
	entities := entitySet{}
	for _, m := range entityDeclaration().FindAllSubmatch(uncommented, -1) {
		reference := "&" + string(m[1]) + ";"
		if entities[reference] == nil { // the first declaration counts
			entities[reference] = &entity{text: m[3][1 : len(m[3])-1], isFile: len(m[2]) > 0}
		}
	}
	// A declaration may refer to other entities, and so must not be among what is replaced.
	text = entityDeclaration().ReplaceAllFunc(text, func(declaration []byte) []byte {
		return bytes.Repeat([]byte("\n"), bytes.Count(declaration, []byte("\n")))
	})
	return entities.replace(d, text, 0)
}

type entity struct {
	// text is the file's name for as long as isFile is set.
	text   []byte
	isFile bool
}

// entitySet has the entities by their reference, "&name;".
type entitySet map[string]*entity

func (s entitySet) replace(d document, text []byte, depth int) (_ []byte, err error) {
	if depth > maxReferenceDepth {
		return nil, fmt.Errorf("entities refer to each other more than %d deep", maxReferenceDepth)
	}
	if !bytes.Contains(text, []byte("&")) {
		return text, nil
	}
	text = entityReference().ReplaceAllFunc(text, func(reference []byte) (replaced []byte) {
		e := s[string(reference)]
		if e == nil || err != nil {
			return reference
		}
		if err = e.load(d); err == nil {
			replaced, err = s.replace(d, e.text, depth+1)
		}
		return replaced
	})
	return text, err
}

// load makes the text ready for one more use, and counts it against the limit of all input.
func (e *entity) load(d document) error {
	if e.isFile {
		path, err := d.includedPath(string(e.text))
		if err != nil {
			return err
		}
		d.loader.config.files.Add(path)
		data, _, err := d.loader.read(path)
		if err != nil {
			return err
		}
		e.text, e.isFile = xmlDeclaration().ReplaceAll(withoutByteOrderMark(data), nil), false
	}
	const leastCost = 64 // so that a million references to nothing are refused quickly too
	return d.loader.count(d.path, max(len(e.text), leastCost))
}
