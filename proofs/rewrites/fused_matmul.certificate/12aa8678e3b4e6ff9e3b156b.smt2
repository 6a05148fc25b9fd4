; What was simplified in the meaning of Div.
; `unsat` shows: (8 = 0) = false
(set-logic ALL)
(assert (not (= (= 8.0 0.0) false)))
(check-sat)
