package y

//mats:request Y.get
//mats:reply Y.get
type Message struct{}
