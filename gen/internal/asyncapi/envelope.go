package asyncapi

const envelopeKey = "Envelope"

// envelope describes those members of the runtime's envelope that mean something
// to a reader of messages.
var envelope = object{
	"description": "Every message is an envelope, with the request, reply or event in `data`. " +
		"One of 16 KiB or more is compressed with zstd, and one with attachments is framed in binary.",
	"type":     "object",
	"required": []string{"v", "id", "flow", "to"},
	"anyOf":    []object{{"required": []string{"data"}}, {"required": []string{"failure"}}},
	"properties": object{
		"v":  object{"type": "integer", "description": "The version of the envelope's format."},
		"id": object{"type": "string", "format": "uuid", "description": "Stays the same through retries and reissue."},
		"flow": object{"type": "object", "required": []string{"id"}, "properties": object{
			"id":      object{"type": "string", "format": "uuid"},
			"traceId": object{"type": "string"},
		}},
		"to":     object{"type": "string", "description": "The address, without the prefix."},
		"from":   object{"type": "string", "description": "The stage or the app that sent the message."},
		"sentAt": object{"type": "integer", "description": "Unix milliseconds."},
		"stack": object{"type": "array", "description": "The callers that await a reply, innermost last.", "items": object{
			"type": "object", "required": []string{"to"}, "properties": object{"to": object{"type": "string"}},
		}},
		"failure": object{"type": "object", "description": "Stands in place of a reply.", "properties": object{
			"code":    object{"type": "string"},
			"message": object{"type": "string"},
		}},
	},
}
