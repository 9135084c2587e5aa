package main

// lastWord is what the model says when it has no call to make.
const lastWord = "All done."

// apis give the events of one streamed answer, by the end of the request's path.
var apis = map[string]func(*call) []object{
	"/messages":              anthropic,
	"/responses":             openAI,
	":streamGenerateContent": gemini,
}

func anthropic(c *call) []object {
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": lastWord}, "end_turn"
	if c != nil {
		block = object{"type": "tool_use", "id": c.id, "name": c.name, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": string(c.args)}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	message := object{"type": "message", "id": "msg_" + stop, "role": "assistant", "model": "mock", "content": []object{}, "usage": usage}
	if c != nil {
		message["id"] = "msg_" + c.id // a host joins messages that share an id
	}
	return []object{
		{"type": "message_start", "message": message},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
		{"type": "message_stop"},
	}
}

func openAI(c *call) []object {
	item := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": lastWord}}}
	if c != nil {
		item = object{"type": "function_call", "call_id": c.id, "namespace": c.namespace, "name": c.name, "arguments": string(c.args)}
	}
	return []object{
		{"type": "response.created", "response": object{"id": "response"}},
		{"type": "response.output_item.done", "item": item},
		{"type": "response.completed", "response": object{"id": "response"}},
	}
}

func gemini(c *call) []object {
	part := object{"text": lastWord}
	if c != nil {
		part = object{"functionCall": object{"name": c.name, "args": c.args}}
	}
	return []object{{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}}
}
